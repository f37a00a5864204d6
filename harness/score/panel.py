"""Running a panel of estimators on one model: fit on the source, regress on meta-sets, predict on targets."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

from oodcast.estimators import Estimator, Outputs, Score, Source
from oodcast.estimators.regression import Array, Regression, subset_slices
from oodcast.harness.errors import describe
from oodcast.harness.score.methods import Outcome, attempt
from oodcast.harness.train.ranks import Ranks


@dataclass
class Calibration:
    """A score and the true accuracy on the first `size` images of each meta-set."""

    scores: list[list[float]] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    seconds: float = 0.0
    error: str = ""


class Prediction(NamedTuple):
    accuracy: float
    r2: float
    seconds: float
    fit_seconds: float
    error: str
    arrays: dict[str, Array]
    """What a score's regression rests on."""
    bounds: tuple[float, float, str] | None = None


class Entrant:
    """One estimator on one model. After an error it gives that error in place of each result that depends on it."""

    def __init__(self, method: object, source: Source, seed: int) -> None:
        assert isinstance(method, Estimator | Score)
        self.method, self.seed = method, seed
        self.calibrations: dict[int, Calibration] = {}
        """By subset size."""

        def fit() -> list[float]:
            method.fit(source.copy())
            return []

        self.fitted = attempt(fit, seed, "on the source")

    def call(self, outputs: Outputs, rows: slice, where: str) -> Outcome:
        method = self.method
        if self.fitted.error:
            return Outcome([], 0.0, self.fitted.error)
        if isinstance(method, Score):
            return attempt(lambda: method.score(outputs.rows(rows)), self.seed, where)
        return attempt(lambda: [method.predict(outputs.rows(rows))], self.seed, where)

    def predict(self, target: Outputs, size: int, ranks: Ranks) -> Prediction:
        """A score needs its calibration at `size` first."""
        if isinstance(self.method, Estimator):
            (outcome,) = ranks.map(lambda rows: self.call(target, rows, "on the target"), [slice(None)])
            accuracy = min(1.0, max(0.0, outcome.values[0])) if outcome.values else math.nan
            return Prediction(
                accuracy, math.nan, outcome.seconds, self.fitted.seconds, outcome.error, {}, outcome.bounds
            )
        known = self.calibrations[size]
        subsets = [] if known.error else subset_slices(len(target), size)
        outcomes = ranks.map(lambda rows: self.call(target, rows, "on the target"), subsets)
        seconds = sum(outcome.seconds for outcome in outcomes), self.fitted.seconds + known.seconds
        if error := known.error or _first_error(outcomes):
            return Prediction(math.nan, math.nan, *seconds, error, {})
        try:
            arrays = {"meta": np.array(known.scores), "meta_accuracy": np.array(known.accuracies)}
            arrays["target"] = np.array([outcome.values for outcome in outcomes])
            line = Regression.fit(arrays["meta"], arrays["meta_accuracy"])
            return Prediction(line.predict(arrays["target"]), line.r2, *seconds, "", arrays | {"weights": line.weights})
        except ValueError as failure:
            return Prediction(math.nan, math.nan, *seconds, f"{describe(failure)} (in the regression)", {})


def calibrate(
    wanted: list[tuple[Entrant, int]],
    count: int,
    meta_set: Callable[[int], tuple[Outputs, Tensor]],
    ranks: Ranks,
) -> None:
    """Give each entrant its calibration at a subset size. Each meta-set is run once, for all of them."""
    limits = [min(count, getattr(entrant.method, "meta_sets", None) or count) for entrant, _ in wanted]
    failed: set[int] = set()

    def visit(index: int) -> dict[int, tuple[Outcome, float]]:
        outputs, labels = meta_set(index)
        correct = (outputs.logits.argmax(1) == labels).double()
        found = {}
        for place, (entrant, size) in enumerate(wanted):
            if index < limits[place] and place not in failed:
                outcome = entrant.call(outputs, slice(size), f"on meta-set {index}")
                found[place] = outcome, correct[:size].mean().item()
                failed.update([place] if outcome.error else [])
        return found

    visits = ranks.map(visit, range(max(limits, default=0)))
    for place, (entrant, size) in enumerate(wanted):
        own = [found[place] for found in visits if place in found]
        entrant.calibrations[size] = Calibration(
            scores=[outcome.values for outcome, _ in own],
            accuracies=[accuracy for _, accuracy in own],
            seconds=sum(outcome.seconds for outcome, _ in own),
            error=_first_error(outcome for outcome, _ in own),
        )


def _first_error(outcomes: Iterable[Outcome]) -> str:
    return next((outcome.error for outcome in outcomes if outcome.error), "")
