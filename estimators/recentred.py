"""oodcast's own estimator from logits alone. docs/witness.md has the method, and how its constants were fitted."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from oodcast.estimators.base import Bounded, Estimator, Outputs, Source
from oodcast.estimators.intervals import TOO_FEW, sampling_error, share_variance, weighted, with_interval
from oodcast.estimators.rowwise import log_odds_of
from oodcast.estimators.thresholds import Threshold
from oodcast.estimators.transport import transport_cost

UNLIKE = 100.0
"""The misfit of a target that cannot be compared with the source."""
LUCK_MARGIN = 1.5
"""The misfit that sampling alone would give is taken off this many times, since it varies from sample to sample."""
AMBIGUOUS_SCALE = 0.2
"""A misfit that a new class balance could explain counts on this wider scale, since a shift can look the same."""


@dataclass(frozen=True, kw_only=True)
class Constants:
    """`python -m benchmarks.left_out` fits them."""

    misfit_scale: float = 0.03
    discount: float = 0.2
    """The share of the balanced reading that a shift is taken to cost unseen, for each unit of `Readings.severity`."""
    widths: tuple[float, ...] = (0.05, 0.78)
    """The weights of `Readings.risks` in half the interval."""


class Misfit(NamedTuple):
    """How far the logits of each predicted class are from the source's, in units of the source's spread."""

    whole: float
    unexplained: float
    """What is left once the source is weighted to the balance of classes that the target seems to have."""

    def shift(self, constants: Constants) -> float:
        """From 0, if the images look like the source's, to 1."""
        return 1 - math.exp(-((self.unexplained / constants.misfit_scale) ** 2) - (self.whole / AMBIGUOUS_SCALE) ** 2)


@dataclass(frozen=True, kw_only=True)
class Readings:
    """What is measured on a target. No fitted constant enters it."""

    plain: float
    """The accuracy that the confidences suggest. It is right if only the class balance has changed."""
    balanced: float
    """The accuracy if the class balance is the source's, so that a lean towards some classes is the model's error."""
    misfit: Misfit
    source_variance: float
    images: int

    def shift(self, constants: Constants) -> float:
        return self.misfit.shift(constants)

    @property
    def severity(self) -> float:
        return min(1, self.misfit.whole) + 2 * abs(self.plain - self.balanced)

    def accuracy(self, constants: Constants) -> float:
        shift = self.shift(constants)
        return (1 - shift) * self.plain + shift * max(0, 1 - constants.discount * self.severity) * self.balanced

    def noise(self, constants: Constants) -> float:
        return sampling_error(share_variance(self.accuracy(constants), self.images) + self.source_variance)

    def risks(self, constants: Constants) -> dict[str, float]:
        unlike = "the model's outputs are unlike those on the source"
        balance = "logits cannot tell a new class balance from a model that favours some classes"
        return {unlike: self.shift(constants) * self.accuracy(constants), balance: abs(self.plain - self.balanced)}

    def answer(self, constants: Constants) -> Bounded:
        causes = {TOO_FEW: self.noise(constants)} | weighted(self.risks(constants), constants.widths)
        return with_interval(self.accuracy(constants), causes)


def class_means(values: Tensor, classes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean row of each of `count` classes, and its number of rows. An empty class gets the mean of all rows."""
    sizes = classes.bincount(minlength=count)
    sums = values.new_zeros(count, values.shape[1]).index_add_(0, classes, values)
    return torch.where(sizes[:, None] > 0, sums / sizes[:, None], values.mean(0)), sizes


class Recentred(Estimator):
    """Calibrated confidence, read on logits that are centred as far as the target's images seem to have shifted."""

    name = "recentred"
    developed_on_test = True

    def fit(self, source: Source) -> None:
        self.temperature = source.temperature
        logits, predicted = self._scaled(source), source.logits.argmax(1)
        self.threshold = Threshold(log_odds_of(logits, predicted), source.correct)
        self.mean, self.total_variance = logits.mean(0), logits.var(0, correction=0).sum().item()
        self.logits, self.predicted, self.labels = logits, predicted, source.labels
        means, self.sizes = class_means(logits, predicted, logits.shape[1])
        freedom = max(1, len(source) - int((self.sizes > 0).sum()))
        self.within_variance = (logits - means[predicted]).square().sum().item() / freedom
        self.class_shares = source.labels.bincount(minlength=logits.shape[1]).double() / len(source)
        self.source_variance = share_variance(source.accuracy, len(source))

    def read(self, target: Outputs) -> Readings:
        logits, predicted = self._scaled(target), target.logits.argmax(1)
        centred = self._level(logits - (logits.mean(0) - self.mean), predicted)
        transported = 1 - transport_cost(logits.softmax(1), self.class_shares)
        return Readings(
            plain=self._level(logits, predicted),
            balanced=(centred + transported) / 2,
            misfit=self._misfit(logits, predicted),
            source_variance=self.source_variance,
            images=len(target),
        )

    def predict(self, target: Outputs) -> Bounded:
        return self.read(target).answer(Constants())

    def probabilities(self, target: Outputs) -> Tensor:
        """Of each image's true class."""
        logits = self._scaled(target)
        shift = self._misfit(logits, target.logits.argmax(1)).shift(Constants())
        return logits.softmax(1).lerp_((logits - (logits.mean(0) - self.mean)).softmax(1), shift)

    def _scaled(self, outputs: Outputs) -> Tensor:
        """Each row sums to 0, so logits and log-probabilities give the same."""
        logits = outputs.logits.double() / self.temperature
        return logits.sub_(logits.mean(1, keepdim=True))

    def _level(self, logits: Tensor, predicted: Tensor) -> float:
        """The mean of average confidence and thresholded confidence, both in the classes that the model predicted."""
        odds = log_odds_of(logits, predicted)
        return (odds.sigmoid().mean() + self.threshold.passes(odds).mean()).item() / 2

    def _misfit(self, logits: Tensor, predicted: Tensor) -> Misfit:
        means, sizes = class_means(logits, predicted, logits.shape[1])
        both = (sizes > 0) & (self.sizes > 0)
        if not both.any() or not self.total_variance:
            return Misfit(UNLIKE, UNLIKE)

        def distance(weights: Tensor, margin: float) -> float:
            """From the source, whose images have these weights."""
            weights = weights / self.predicted.bincount(weights)[self.predicted]
            expected = torch.zeros_like(means).index_add_(0, self.predicted, weights[:, None] * self.logits)
            by_luck = self.within_variance * (1 / sizes + self.predicted.bincount(weights**2, len(sizes)))
            excess = (means - expected).square().sum(1) - margin * by_luck
            mean = ((sizes * excess)[both].sum() / sizes[both].sum()).item()
            return math.sqrt(max(0, mean) / self.total_variance)

        balance = ((sizes.double() + 0.5) / (self.sizes + 0.5))[self.labels]
        # With few classes, luck varies more. The margin is three standard deviations of a chi-squared variable.
        freedom = (len(sizes) - 1) * sizes.sum().item() ** 2 / sizes.square().sum().item()
        margin = max(LUCK_MARGIN, 1 + 3 * math.sqrt(2 / freedom))
        return Misfit(distance(torch.ones_like(balance), LUCK_MARGIN), distance(balance, margin))
