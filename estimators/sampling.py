"""A few labels, chosen and weighted so that the estimate is unbiased whatever the guesses that guide them.

It is stratified random sampling with a difference estimator. docs/labels.md has the reasons.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from oodcast.estimators.intervals import NORMAL_QUANTILE
from oodcast.estimators.regression import Array

type Rows = NDArray[np.intp]
MOST_STRATA, PER_STRATUM = 10, 5
UNIFORM = 0.5
"""The share of the labels that is spread evenly, in case the guesses are confidently wrong."""
SURPRISES = 2
"""Each variance allows for this many labels that contradict a guess, since a small sample may have missed them all."""
FEWEST_FOR_A_WIDTH, FEWEST_MORE = 30, 10
UNLIKELY = 1e-4


def stratify(chances: Array, contested: NDArray[np.bool_], labels: int) -> Rows:
    """Each image's stratum. All strata are to get the same number of labels, so those of unsure images are smaller.

    `chances` is models x images of the chance of being right. `contested` marks images on which the models differ.
    """
    spread = np.sqrt((chances * (1 - chances)).mean(0) + contested) + 1e-9
    order = np.lexsort((chances.mean(0), contested))
    mass = (UNIFORM + (1 - UNIFORM) * spread / spread.mean())[order]
    count = min(MOST_STRATA, max(1, labels // PER_STRATUM))
    strata = np.empty_like(order)
    strata[order] = (mass.cumsum() - mass / 2) / mass.sum() * count
    return np.unique(strata, return_inverse=True)[1]


def draw(strata: Rows, taken: Rows, count: int, seed: int) -> Rows:
    """Rows that are not yet `taken`. They visit the strata in turn, so that any first part is a fair sample too."""
    rng = np.random.default_rng([seed, len(taken)])
    free = rng.permutation(np.setdiff1d(np.arange(len(strata)), taken))
    free = free[np.argsort(strata[free], kind="stable")]
    own = strata[free]
    turn = (
        np.arange(len(free)) - np.searchsorted(own, own) + np.bincount(strata[taken], minlength=strata.max() + 1)[own]
    )
    rows: Rows = free[np.lexsort((rng.random(len(free)), turn))[:count]]
    return rows


@dataclass(frozen=True)
class Sample:
    """The `rows` that have labels. Within each stratum they are taken to be drawn at random."""

    strata: Rows
    rows: Rows

    @cached_property
    def _groups(self) -> tuple[Rows, Array, Array]:
        """Each label's group, and each group's labels and images. A stratum without labels joins the nearest."""
        filled, groups, counts = np.unique(self.strata[self.rows], return_inverse=True, return_counts=True)
        nearest = np.abs(np.arange(self.strata.max() + 1)[:, None] - filled).argmin(1)
        return groups, counts.astype(float), np.bincount(nearest[self.strata]).astype(float)

    @cached_property
    def weights(self) -> Array:
        """The share of the set for which each label stands."""
        groups, counts, sizes = self._groups
        return (sizes / counts / len(self.strata))[groups]

    def variance(self, residuals: Array, surprise: float | Array = 1.0) -> Array:
        """Of `weights @ residuals`, for each column. `surprise` is the residual of a label against a sure guess."""
        groups, counts, sizes = self._groups
        members = np.eye(len(counts))[groups]
        means = members.T @ residuals / counts[:, None]
        # A lone label has no spread of its own, and its square is at least that on average.
        deviations = residuals - (means * (counts > 1)[:, None])[groups]
        spreads = members.T @ deviations**2 / np.maximum(1, counts - 1)[:, None]
        per_label = (sizes / counts / len(self.strata)) ** 2 * (1 - counts / sizes)
        total: Array = (per_label * counts) @ spreads + SURPRISES * per_label.max() * np.square(surprise)
        return total

    def half_width(self, residuals: Array, surprise: float | Array = 1.0) -> Array:
        """Of a 90% interval, for each column."""
        return NORMAL_QUANTILE * np.sqrt(self.variance(residuals, surprise))


def labels_for_width(width: float, strata: Rows, spread: float) -> int:
    """How many labels in all should give a 90% interval of that width.

    `spread` is the variance of the estimate times the number of labels, without the allowance for surprises.
    """
    counts, sizes = np.arange(1, len(strata) + 1), np.bincount(strata)
    heaviest = sizes.max() * len(sizes) / len(strata) / counts
    variances = (spread / counts + SURPRISES * heaviest**2) * (1 - counts / len(strata))
    return int(counts[2 * NORMAL_QUANTILE * np.sqrt(variances) <= width][0])


def more_for_width(width: float, strata: Rows, rows: Rows, chances: Array, correct: Array) -> int:
    """How many labels to add to those of `rows`, on which one model is `correct` or not. 0 if the width is reached."""
    if len(rows) < min(FEWEST_FOR_A_WIDTH, len(strata)):
        shares = np.bincount(strata) / len(strata)
        spread = float(len(shares) * shares @ np.bincount(strata, chances * (1 - chances))) / len(strata)
        return max(FEWEST_FOR_A_WIDTH, labels_for_width(width, strata, spread)) - len(rows)
    sample, residuals = Sample(strata, rows), (correct - chances[rows])[:, None]
    if 2 * sample.half_width(residuals)[0] <= width:
        return 0
    spread = sample.variance(residuals, 0)[0] * len(rows) / (1 - len(rows) / len(strata))
    return max(FEWEST_MORE, labels_for_width(width, strata, spread) - len(rows))


def could_be_random(chances: Array, strata: Rows, rows: Rows) -> bool:
    """Whether the rows' chances fit a draw from the whole set, or one of equally many from each stratum."""
    from scipy.stats import kstest

    places = np.empty(len(strata))
    places[np.lexsort((np.random.default_rng(0).random(len(strata)), chances, strata))] = np.arange(len(strata)) + 0.5
    sizes = np.bincount(strata)
    by_stratum = (strata + (places - (sizes.cumsum() - sizes)[strata]) / sizes[strata]) / len(sizes)
    return any(kstest(each[rows], "uniform").pvalue > UNLIKELY for each in (places / len(strata), by_stratum))
