"""The files of `--out`, and the page on which people label. Each page is one file that needs no network."""

import base64
import hashlib
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from oodcast.harness.api.estimate.answers import Judged
from oodcast.harness.api.estimate.classes import suspects
from oodcast.harness.api.estimate.label_file import OTHER, LabelFile
from oodcast.harness.api.estimate.origins import Origins
from oodcast.harness.api.estimate.text import headline
from oodcast.harness.api.estimate.views import class_view, comparison_lines, confusion_view, overview
from oodcast.harness.code import digest
from oodcast.harness.errors import BadInput
from oodcast.harness.report.charts import Spec, axis, names, spec_of, tips
from oodcast.harness.report.page import template, vega_script
from oodcast.harness.report.text import as_csv
from oodcast.harness.store.files import write_bytes, write_json

SHOWN_SUSPECTS, SUSPECT_SIDE = 24, 160
LABEL_SIDE = 512
MARK = "estimate.json"
OUTPUTS = ("report.html", "estimates.csv", "classes.csv", "confusions.csv", "suspects.csv")


def _picture(origins: Origins, image: int, side: int) -> str:
    """As a data URL. Of more than three channels, the first three are shown."""
    if origins.picture is None:
        return ""
    pixels = origins.picture(image)
    shown = Image.fromarray((pixels[:3].permute(1, 2, 0) if len(pixels) >= 3 else pixels[0]).numpy())
    shown.thumbnail((side, side))
    buffer = io.BytesIO()
    shown.save(buffer, "JPEG", quality=92)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write_label_page(file: LabelFile, classes: list[str]) -> bool:
    """It has no answer of any model, and no path, which could name a class. Without images there is no page."""
    if not all(origins.picture for origins in file.targets.values()):
        return False
    places = {id(cells): place for place, cells in enumerate(file.rows)}
    pictures = {
        places[id(entry.cells)]: _picture(file.targets[target], image, LABEL_SIDE)
        for target, entries in file.entries.items()
        for image, entry in entries.items()
        if not entry.label
    }
    content = {
        "name": file.path.name,
        "rows": [file.header, *file.rows],
        "column": file.places["label"],
        "classes": list(dict.fromkeys([*classes, OTHER])),
        "open": [{"row": place + 1, "picture": pictures[place]} for place in sorted(pictures)],
    }
    content["key"] = digest(str(file.path), file.rows, sorted(file.record.draws))
    write_bytes(file.page_path, template("label.html.jinja").render(content=content).encode())
    return True


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def check_out(out: Path, labels: Path | None) -> None:
    """Only files that are still as an earlier call wrote them are replaced."""
    if not (there := next(each for each in (out, *out.parents) if each.exists())).is_dir():
        raise BadInput(f"--out: {there} is a file, and not a folder")
    if labels and labels.parent.resolve() == out.resolve() and labels.name in (MARK, *OUTPUTS):
        raise BadInput(f"--labels: --out would replace {labels}, so give that file another name")
    written = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = dict(json.loads((out / MARK).read_bytes())["checksums"])
        written[MARK] = _checksum(out / MARK)
    for name in (MARK, *OUTPUTS):
        if (out / name).exists() and written.get(name) != _checksum(out / name):
            raise BadInput(
                f"--out: {out / name} is not as `oodcast estimate` wrote it, so move it or choose another folder"
            )


def _flat(name: str, record: dict[str, float] | None) -> dict[str, float | None]:
    found = record or {}
    return {name: found.get("value"), f"{name}_low": found.get("low"), f"{name}_high": found.get("high")}


def _tables(judged: Judged) -> dict[str, pd.DataFrame]:
    answer, errors = judged.answer, judged.answer.get("typical_errors", {})
    best = {"estimator": answer["recommended"], "doubt": ""} | answer["estimates"][answer["recommended"]]
    estimate = {key: best[key] for key in ("estimator", "accuracy", "low", "high", "doubt")}
    estimate |= _flat("balanced_accuracy", answer["balanced_accuracy"])
    estimate |= {"images": answer["target_images"], "labels": answer.get("labels", 0)}
    classes = []
    for name, figures in answer["per_class"].items():
        row: dict[str, Any] = {"class": name}
        for key, record in figures.items():
            row |= _flat(key, record) | {f"{key}_typical_error": errors.get(key)}
        classes.append(row)
    tables = {
        "estimates": pd.DataFrame([estimate | {"decision": answer.get("decision", "")}]),
        "classes": pd.DataFrame(classes),
        "confusions": pd.DataFrame(
            [each | _flat("share", each["share"]) for each in answer["confusions"]],
            columns=["true", "predicted", *_flat("share", None)],
        ),
        "suspects": pd.DataFrame(suspects(judged)),
    }
    return {
        name: table.assign(target=answer["target"], checkpoint=answer["checkpoint"]) for name, table in tables.items()
    }


def _course(estimates: pd.DataFrame, least: float | None) -> Spec:
    frame = estimates[["target", "checkpoint", "accuracy", "low", "high", "doubt"]].fillna({"checkpoint": "the model"})
    frame = frame.assign(trust=frame["doubt"].map(lambda doubt: "doubted" if doubt else "no doubt"))
    shared = {
        "y": names("target", title=None, axis={"labelExpr": "truncate(datum.label, 22, 'left')"}),
        "yOffset": names("checkpoint"),
        "color": names("checkpoint", legend={"labelExpr": "truncate(datum.label, 26, 'left')", "columns": 1}),
        "tooltip": tips("target", "checkpoint", "doubt", accuracy=".1%", low=".1%", high=".1%"),
    }
    across = axis("accuracy", "Accuracy, with its 90% interval", ".0%", domain=[0, 1])
    shapes = names("trust", scale={"domain": ["no doubt", "doubted"], "range": ["circle", "cross"]})
    layers: list[Spec] = [
        {"mark": "rule", "encoding": shared | {"x": across | {"field": "low"}, "x2": {"field": "high"}}},
        {"mark": {"type": "point", "filled": True, "size": 90}, "encoding": shared | {"x": across, "shape": shapes}},
    ]
    if least is not None:
        layers.append({"mark": {"type": "rule", "strokeDash": [4, 4]}, "encoding": {"x": {"datum": least}}})
    return spec_of(frame, layer=layers, width="container", height=max(60, 26 * len(frame)))


def write_out(out: Path, answer: dict[str, Any], everything: list[Judged], least: float | None) -> None:
    tables = [_tables(judged) for judged in everything]
    joined = {name: pd.concat([each[name] for each in tables], ignore_index=True) for name in tables[0]}
    sections = [
        {
            "title": " on ".join(filter(None, (judged.answer["checkpoint"], judged.answer["target"]))),
            "lines": list(headline(judged.answer)),
            "views": [class_view(judged.answer), confusion_view(judged.answer)],
            "suspects": [
                row | {"picture": _picture(judged.origins, row["image"], SUSPECT_SIDE)}
                for row in own["suspects"][:SHOWN_SUSPECTS].to_dict("records")
            ],
        }
        for judged, own in zip(everything, tables, strict=True)
    ]
    page = template("estimate.html.jinja").render(
        overview=overview([judged.answer for judged in everything]),
        comparisons=list(comparison_lines(answer)),
        course=_course(joined["estimates"], least),
        sections=sections,
        vega=vega_script(),
    )
    for name, table in joined.items():
        write_bytes(out / f"{name}.csv", as_csv(table.drop(columns="image", errors="ignore")))
    write_bytes(out / "report.html", page.encode())
    write_json(out / MARK, answer | {"checksums": {name: _checksum(out / name) for name in OUTPUTS}})
