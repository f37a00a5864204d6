"""Choosing the estimators, running those that the inputs can serve, and putting an answer together for each target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodcast.estimators import SweepEstimator
from oodcast.estimators.figures import Figures, Guesses
from oodcast.estimators.recentred import Recentred
from oodcast.estimators.registry import BUILT_IN, AnyEstimator
from oodcast.estimators.witness.method import Witness
from oodcast.harness.api.estimate.inputs import Inputs, Part
from oodcast.harness.api.estimate.origins import Origins
from oodcast.harness.errors import BadInput, describe
from oodcast.harness.plan.estimators import describe_estimators
from oodcast.harness.score.balance import predicted_shares
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.progress import Progress
from oodcast.harness.score.scoring import ScoreRequest, score_model
from oodcast.harness.spec.plan import ClassSubset, EstimatorInfo, Inherited
from oodcast.harness.spec.settings import MetaConfig, SweepConfig
from oodcast.harness.store.cache import Cache

RECOMMENDED = ("witness", "witness_scratch", "recentred")
"""The recommendation is the first of these that the inputs can serve."""
SLOW = "it costs many forward passes, so it runs only when asked for"
MOST_LOGITS = 2**22
WHOLE_MATRIX = ("nuclear", "cot", "cot_gap", "cott", "cbpe", "suitability", "source_free")
"""Beyond `MOST_LOGITS` in a set, each of these takes about as long as the recommended answer."""
SLOW_HERE = "it is slow on so many logits, so it runs only when asked for"


@dataclass(kw_only=True)
class Judged:
    """One model on one target. Its images are in the order in which they were given."""

    answer: dict[str, Any]
    """As `oodcast estimate --json` prints it."""
    classes: list[str]
    origins: Origins
    guesses: Guesses
    figures: Figures

    @property
    def predicted_names(self) -> NDArray[np.str_]:
        """Models may number their classes differently, so their answers are compared by name."""
        return np.array(self.classes)[self.guesses.predicted]


def chosen_estimators(names: Sequence[str], backbones: Sequence[str]) -> list[EstimatorInfo]:
    """The recommended ones, then those asked for. `all`, or none, is every built-in one with its +ts form."""
    scalable = [name for name, make in BUILT_IN.items() if not isinstance(make(), SweepEstimator | Witness | Recentred)]
    everything = [*BUILT_IN, *(f"{name}+ts" for name in scalable if name != "source_accuracy")]
    references = [each for name in names or ["all"] for each in (everything if name == "all" else [name])]
    # A tuple, since a list would make a row for each of them.
    config = SweepConfig(options={"witness": {"backbone": tuple(backbones)}} if backbones else {})
    return describe_estimators([*RECOMMENDED, *references], config, Inherited())


def answers(
    inputs: Inputs, estimators: list[EstimatorInfo], asked: Sequence[str], meta: MetaConfig, cache: Cache
) -> list[Judged]:
    """One for each target. Costly estimators run if they are `asked` for."""
    model, source, targets = inputs.under_test()
    methods: dict[str, Any] = {}

    def build(info: EstimatorInfo) -> AnyEstimator:
        methods[info.name] = method = build_method(info.reference, info.options)
        return method

    subset = ClassSubset(validation=source)
    request = ScoreRequest(source=subset, targets=targets, estimators=[], meta=meta, build=build)
    progress, skipped = Progress(model.ranks), dict[str, str]()
    logits = max(each.images for each in (source, *targets)) * len(inputs.check.classes)

    def score(chosen: list[EstimatorInfo], *, by_default: bool) -> None:
        for info in chosen:
            if info.name in RECOMMENDED:
                wanted = by_default or info.name in asked or "all" in asked
            else:
                wanted = bool(asked)
            lacking = model.lacks([*info.needs, "net"] if info.regressed else info.needs)
            if reason := lacking or ("" if wanted else _too_slow(info, logits)) or _unprepared(info):
                skipped[info.name] = reason
        score_model(
            model, replace(request, estimators=[each for each in chosen if each.name not in skipped]), cache, progress
        )

    # witness_scratch stands in where witness has failed, and otherwise runs only if it is named.
    needs_witness = not asked or "witness" in asked
    score(estimators[:1], by_default=needs_witness)
    served = sum(not row.error for row in progress.estimates.values())
    score(estimators[1:], by_default=needs_witness and served < len(targets))
    return [_judged(_answer(inputs, target, progress, skipped), target, methods) for target in inputs.targets]


def _judged(answer: dict[str, Any], target: Part, methods: dict[str, Witness | Recentred]) -> Judged:
    """The recommended estimator also guesses each image's class."""
    assert target.outputs is not None and target.origins is not None  # noqa: PT018
    best, rows = answer["recommended"], target.origins.rows
    probabilities = methods[best].probabilities(target.outputs).numpy()
    guesses = Guesses(target.outputs.logits.argmax(1).numpy()[rows], probabilities[rows])
    guesses = guesses.with_accuracy(answer["estimates"][best]["accuracy"])
    classes = answer["model"]["classes"]
    return Judged(answer=answer, classes=classes, origins=target.origins, guesses=guesses, figures=Figures(guesses))


def _too_slow(info: EstimatorInfo, logits: int) -> str:
    if info.regressed or "net" in info.needs:
        return SLOW
    return SLOW_HERE if logits > MOST_LOGITS and info.name.removesuffix("+ts") in WHOLE_MATRIX else ""


def _unprepared(info: EstimatorInfo) -> str:
    try:
        build_method(info.reference, info.options).prepare()  # type: ignore[union-attr]
    except Exception as error:  # A user's own code can raise anything.
        return describe(error).removeprefix("ValueError: ")
    return ""


def _answer(inputs: Inputs, target: Part, progress: Progress, skipped: dict[str, str]) -> dict[str, Any]:
    rows = [row for row in progress.estimates.values() if row.target == target.name]
    estimates: dict[str, dict[str, Any]] = {row.estimator: {"accuracy": row.predicted} for row in rows if not row.error}
    for row in rows:
        if interval := progress.intervals.get(row.key):
            if not math.isnan(interval.low):
                estimates[row.estimator] |= {"low": interval.low, "high": interval.high}
            if interval.doubt:
                estimates[row.estimator]["doubt"] = interval.doubt
    skipped = skipped | progress.postponed | {row.estimator: row.error for row in rows if row.error}
    if (best := next((name for name in RECOMMENDED if name in estimates), None)) is None:
        raise BadInput(f"{RECOMMENDED[-1]} failed: {skipped[RECOMMENDED[-1]]}")
    warnings, doubts = inputs.overlap(target)
    check, source = inputs.check, inputs.source
    if doubt := "; ".join(filter(None, [estimates[best].get("doubt"), *check.doubts, *inputs.doubts, *doubts])):
        estimates[best]["doubt"] = doubt
    assert source.outputs is not None and target.outputs is not None  # noqa: PT018
    return {
        "recommended": best,
        "estimates": estimates,
        "skipped": {name: reason for name, reason in skipped.items() if name not in estimates},
        "warnings": [*warnings, *inputs.warnings],
        "model": inputs.used | {"classes": check.classes},
        "source": {
            "images": len(check.labels),
            "accuracy": check.accuracy,
            "balanced_accuracy": check.balanced_accuracy,
        },
        "target_images": len(target.outputs),
        "predicted_shares": {
            role: dict(zip(check.classes, predicted_shares(outputs.logits).tolist(), strict=True))
            for role, outputs in (("source", source.outputs), ("target", target.outputs))
        },
    }
