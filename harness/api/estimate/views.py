"""The tables of an answer, which the terminal and the page share."""

import math
from collections.abc import Iterator
from typing import Any

from oodcast.estimators.figures import LABELS_PER_CLASS
from oodcast.harness.report.view import View


def _cell(record: dict[str, float] | None) -> str:
    if record is None:
        return "-"
    interval = f" ({100 * record['low']:.0f} to {100 * record['high']:.0f})" if "low" in record else ""
    return f"{record['value']:.1%}{interval}"


def _at_most(record: dict[str, float] | None) -> float:
    return math.inf if record is None else record.get("high", record["value"])


def overview(answers: list[dict[str, Any]]) -> View:
    rows = []
    for answer in answers:
        best = answer["estimates"][answer["recommended"]]
        rows.append(
            {
                "target": answer["target"],
                "checkpoint": answer["checkpoint"] or "",
                "estimator": answer["recommended"],
                "images": f"{answer['target_images']:,}",
                "accuracy": f"{best['accuracy']:.1%}",
                "90% interval": f"{best['low']:.1%} to {best['high']:.1%}",
                "doubt": "doubted" if "doubt" in best else "",
                "decision": answer.get("decision", ""),
            }
        )
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    cells = [[row[name] for name in header] for row in rows]
    return View("All targets and checkpoints", header, cells, [], labels=header.index("images"))


def class_view(answer: dict[str, Any], most: int | None = None) -> View:
    """With more classes than `most`, it has those of the lowest recall."""
    classes, notes = answer["per_class"], [f"Balanced accuracy: {_cell(answer['balanced_accuracy'])}."]
    if answer["balanced_accuracy"] is None:
        notes = [f"The balanced accuracy needs at least {LABELS_PER_CLASS} labels for each class, on average."]
    names = list(classes)
    if most and len(names) > most:
        names = sorted(names, key=lambda name: _at_most(classes[name]["recall"]))[:most]
        notes.append(f"These are the {most} of {len(classes):,} classes with the lowest recall.")
    if errors := answer.get("typical_errors"):
        points = {name: f"{100 * error:.0f}" for name, error in errors.items()}
        notes.append(
            f"These use no labels. On the benchmark, a share is off by {points['share']} points on average, recall by "
            f"{points['recall']}, precision by {points['precision']} "
            f"and balanced accuracy by {points['balanced_accuracy']}."
        )
    else:
        notes.append("In brackets are 90% intervals.")
    rows = [[name, *(_cell(classes[name][key]) for key in ("share", "recall", "precision"))] for name in names]
    return View("Classes", ["True class", "share", "recall", "precision"], rows, notes)


def confusion_view(answer: dict[str, Any]) -> View:
    rows = [[each["true"], each["predicted"], _cell(each["share"])] for each in answer["confusions"]]
    return View("Likely confusions", ["True class", "predicted as", "share of all images"], rows, [], labels=2)


def comparison_lines(answer: dict[str, Any]) -> Iterator[str]:
    for found in answer.get("comparisons", []):
        second = found["leads"][0]
        lead, low, high = (f"{100 * second[key]:.1f}" for key in ("lead", "low", "high"))
        yield (
            f"On {found['target']}, {found['best']} is the best, with a chance of about {found['chance']:.0%}. "
            f"It leads {second['over']} by {lead} points, with a 90% interval of {low} to {high}."
        )
