"""An answer as people read it, in a terminal or a notebook."""

import html
from collections.abc import Iterator
from typing import Any

from oodcast.harness.api.estimate.answers import RECOMMENDED, SLOW
from oodcast.harness.spec.model import Preprocessing, input_text

MOST_CLASSES = 12


class Answer(dict[str, Any]):
    """What `oodcast estimate --json` prints. As text, it is what the command prints without `--json`."""

    lists_all = False
    """Whether estimators were named, so that each gets a line."""

    def __str__(self) -> str:
        if "answers" not in self:
            return "\n".join(_lines(self, self.lists_all))
        blocks = [
            "\n".join([" on ".join(filter(None, (each["checkpoint"], each["target"]))), *_lines(each, self.lists_all)])
            for each in self["answers"]
        ]
        return f"\n\n{'-' * 40}\n".join(blocks)

    def _repr_html_(self) -> str:
        first, _, rest = str(self).partition("\n\n")
        headline = html.escape(first).replace("\n", "<br>")
        return f'<p><b>{headline}</b></p><pre style="white-space: pre-wrap">{html.escape(rest)}</pre>'


def _lines(answer: dict[str, Any], lists_all: bool) -> Iterator[str]:
    best = answer["estimates"][name := answer["recommended"]]
    if "low" in best:
        yield f"Estimated accuracy: {best['accuracy']:.1%} ({name}), with a 90% interval of {_interval(best)}."
    else:
        yield f"Estimated accuracy: {best['accuracy']:.1%} ({name})."
    if "doubt" in best:
        yield f"Do not rely on it: {best['doubt']}."
    elif "low" not in best:
        yield "It assumes the source's balance of classes, and can be off by tens of points."
    yield from (f"Warning: {warning}." for warning in answer["warnings"])
    yield ""
    yield from _what_was_used(answer["model"], answer["source"])
    yield f"Target:   {answer['target_images']:,} images"
    yield ""
    yield from _shares(answer["predicted_shares"]["source"], answer["predicted_shares"]["target"])
    yield from _other_estimates(answer, lists_all)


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
    better = RECOMMENDED[: RECOMMENDED.index(answer["recommended"])]
    skipped = {name: why for name, why in answer["skipped"].items() if lists_all or (name in better and why != SLOW)}
    if lists_all and others:
        yield "\nOther estimates"
        for name, each in others.items():
            interval = f"  {_interval(each)}" if "low" in each else ""
            yield f"{name:18}{each['accuracy']:7.1%}{interval}{'  doubted' if 'doubt' in each else ''}"
    elif others:
        yield f"\n--json has {len(others)} other estimates, and --estimator NAME prints one."
    for reason in dict.fromkeys(skipped.values()):
        yield f"\nSkipped, as {reason}: {', '.join(name for name, why in skipped.items() if why == reason)}"
