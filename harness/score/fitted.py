"""One estimator on one model: fitted on the source, regressed on meta-sets, and read on targets."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oodcast.estimators import Estimator, Outputs, Score, Source
from oodcast.estimators.regression import Array, Regression
from oodcast.harness.errors import describe, out_of_range
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.methods import Outcome, attempt


@dataclass
class Calibration:
    """A score and the true accuracy on the first images of each meta-set."""

    scores: list[list[float]] = field(default_factory=list)
    accuracies: list[float] = field(default_factory=list)
    seconds: float = 0.0
    failure: Outcome | None = None


class Prediction(NamedTuple):
    outcome: Outcome
    """Its one value is the accuracy, unless it has an error."""
    r2: float = math.nan
    arrays: dict[str, Array] | None = None
    """What a score's regression rests on."""
    meta_error: float = math.nan


class FittedEstimator:
    """It is fitted when it is first called. After an error in fitting, every call gives that error."""

    def __init__(self, method: object, source: Source, seed: int) -> None:
        assert isinstance(method, Estimator | Score)
        self.method, self.source, self.seed = method, source, seed
        self.fit: Outcome | None = None

    def call(self, outputs: Outputs, rows: slice, where: str) -> Outcome:
        method = self.method
        if self.fit is None:
            self.fit = attempt(self._fit, self.seed, "on the source")
        if self.fit.error:
            return self.fit._replace(seconds=0.0)
        if isinstance(method, Score):
            return attempt(lambda: method.score(outputs.rows(rows)), self.seed, where)
        return attempt(lambda: [method.predict(outputs.rows(rows))], self.seed, where)

    def _fit(self) -> list[float]:
        self.method.fit(self.source.copy())
        return []

    def predict(self, target: Outputs, ranks: Ranks) -> Prediction:
        """The estimate of a direct estimator."""
        (outcome,) = ranks.map(lambda rows: self.call(target, rows, "on the target"), [slice(None)])
        if outcome.values and (error := out_of_range(outcome.values)):
            return Prediction(Outcome([], outcome.seconds, error))
        return Prediction(outcome._replace(values=[min(1.0, max(0.0, value)) for value in outcome.values]))


def regress(subsets: list[list[float]], seconds: float, known: Calibration) -> Prediction:
    """The estimate of a score, from its values on the target's subsets and its calibration on subsets of their size."""
    try:
        arrays = {"meta": np.array(known.scores), "meta_accuracy": np.array(known.accuracies)}
        arrays["target"] = np.array(subsets)
        line = Regression.fit(arrays["meta"], arrays["meta_accuracy"])
        accuracy = line.predict(arrays["target"])
    except ValueError as error:
        return Prediction(Outcome([], seconds, f"{describe(error)} (in the regression)"))
    outcome = Outcome([accuracy], seconds, "")
    return Prediction(outcome, line.r2, arrays | {"weights": line.weights}, line.held_out_error)
