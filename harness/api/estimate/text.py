"""An answer as people read it, in a terminal or a notebook."""

import html
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from oodcast.harness.api.estimate.answers import RECOMMENDED, SLOW
from oodcast.harness.api.estimate.views import class_view, comparison_lines, overview
from oodcast.harness.report.view import View
from oodcast.harness.spec.model import Preprocessing, input_text

MOST_CLASSES = 12


class Answer(dict[str, Any]):
    """What `oodcast estimate --json` prints. As text, it is what the command prints without `--json`."""

    lists_all = False
    """Whether estimators were named, so that each gets a line."""

    def __str__(self) -> str:
        if "answers" in self:
            lines = [*_table(overview(self["answers"])), *_remarks(self["answers"], self.lists_all)]
        else:
            lines = list(_lines(self, self.lists_all))
        if ending := [*comparison_lines(self), *_next_steps(self)]:
            lines += ["", *ending]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        if "answers" in self:
            return f"<pre>{html.escape(str(self))}</pre>"
        first, _, rest = str(self).partition("\n\n")
        shown = html.escape(first).replace("\n", "<br>")
        return f'<p><b>{shown}</b></p><pre style="white-space: pre-wrap">{html.escape(rest)}</pre>'


def headline(answer: dict[str, Any]) -> Iterator[str]:
    best = answer["estimates"][name := answer["recommended"]]
    basis = f"from {answer['labels']:,} labels" if "labels" in answer else name
    yield f"Estimated accuracy: {best['accuracy']:.1%} ({basis}), with a 90% interval of {_interval(best)}."
    if "decision" in answer:
        yield f"Against a least accuracy of {answer['fail_below']:.1%}: {answer['decision']}."
    yield from _cautions(answer)


def _cautions(answer: dict[str, Any]) -> Iterator[str]:
    if doubt := answer["estimates"][answer["recommended"]].get("doubt"):
        yield f"Do not rely on it: {doubt}."
    yield from (f"Warning: {warning}." for warning in answer["warnings"])


def _lines(answer: dict[str, Any], lists_all: bool) -> Iterator[str]:
    yield from headline(answer)
    yield ""
    yield from _what_was_used(answer["model"], answer["source"])
    yield f"Target:   {answer['target_images']:,} images"
    yield ""
    yield from _shares(answer["predicted_shares"]["source"], answer["predicted_shares"]["target"])
    yield ""
    yield from _table(class_view(answer, MOST_CLASSES))
    if not lists_all:
        yield f"\n--json has {len(answer['estimates']) - 1} other estimates, and --estimator NAME prints one."
    yield from _other_estimates(answer, lists_all)


def _remarks(answers: list[dict[str, Any]], lists_all: bool) -> Iterator[str]:
    """What the table of several answers has no room for."""
    for answer in answers:
        remarks = [*_cautions(answer), *(line.strip() for line in _other_estimates(answer, lists_all))]
        if remarks:
            yield "\n" + " on ".join(filter(None, (answer["checkpoint"], answer["target"])))
            yield from (f"  {line}" for line in remarks)
    for answer in {answer["checkpoint"]: answer for answer in answers}.values():
        yield ""
        yield from _what_was_used(answer["model"], answer["source"])


def _next_steps(answer: dict[str, Any]) -> Iterator[str]:
    if (asked := answer.get("to_label")) and asked["images"]:
        page = f", or open {asked['page']} in a browser" if "page" in asked else ""
        yield f"{asked['images']:,} images await a label. Fill in {asked['file']}{page}. Then run again without --ask."
    elif asked:
        yield "No more labels are needed."
    if "report" in answer:
        yield f"Report: {answer['report']}"


def _table(view: View) -> Iterator[str]:
    rows = [view.header, *view.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        yield "  ".join(
            f"{cell:{'<' if place < view.labels else '>'}{width}}" for place, (cell, width) in cells
        ).rstrip()
    yield from view.notes


def _interval(estimate: dict[str, Any]) -> str:
    return f"{estimate['low']:.1%} to {estimate['high']:.1%}"


def _what_was_used(model: dict[str, Any], source: dict[str, Any]) -> Iterator[str]:
    if model.get("weights"):
        entry = f", entry {model['entry']}" if model["entry"] else ""
        others = f" (not {' or '.join(model['other_entries'])})" if model["other_entries"] else ""
        options = "".join(f", {key}={value}" for key, value in model["options"].items())
        yield f"Model:    {model['name']}{options}, with the weights: {model['weights']}{entry}{others}"
    if "size" in model:
        given = Preprocessing(**{key: model[key] for key in Preprocessing.__dataclass_fields__})
        assumed = f" (the architecture's usual {' and '.join(model['assumed'])})" if model["assumed"] else ""
        yield f"Input:    {input_text(given)}{assumed}"
    more = len(model["classes"]) - MOST_CLASSES
    yield f"Classes:  {', '.join(model['classes'][:MOST_CLASSES])}" + (f" and {more:,} more" if more > 0 else "")
    yield (
        f"Source:   accuracy {source['accuracy']:.1%}, balanced {source['balanced_accuracy']:.1%}, "
        f"on {source['images']:,} images"
    )


def _shares(source: dict[str, float], target: dict[str, float]) -> Iterator[str]:
    names, title = list(source), "Predicted class"
    if len(names) > MOST_CLASSES:
        names = sorted(names, key=lambda name: -abs(target[name] - source[name]))[:MOST_CLASSES]
        title = "Predicted class, those that moved most"
    width = max(map(len, [title, *names]))
    yield f"{title:{width}}  source  target"
    yield from (f"{name:{width}} {source[name]:7.1%} {target[name]:7.1%}" for name in names)


def _other_estimates(answer: dict[str, Any], lists_all: bool) -> Iterator[str]:
    others = {name: each for name, each in answer["estimates"].items() if name != answer["recommended"]}
    better = list(takewhile(lambda name: name not in answer["estimates"], RECOMMENDED))
    skipped = {name: why for name, why in answer["skipped"].items() if lists_all or (name in better and why != SLOW)}
    if lists_all and others:
        yield "\nOther estimates"
        for name, each in others.items():
            interval = f"  {_interval(each)}" if "low" in each else ""
            yield f"{name:18}{each['accuracy']:7.1%}{interval}{'  doubted' if 'doubt' in each else ''}"
    for reason in dict.fromkeys(skipped.values()):
        yield f"\nSkipped, as {reason}: {', '.join(name for name, why in skipped.items() if why == reason)}"
