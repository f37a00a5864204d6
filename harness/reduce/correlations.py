"""Pearson, Spearman and weighted Kendall on many resamples of the trials at once.

A resample is a row of counts: how often it drew each trial. Each statistic then follows from a few matrix products.
"""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
STATISTICS = ("pearson", "spearman", "weighted_kendall")
DRAWS = 1000
MOST_TRIALS = 1000
"""Time and memory grow with the square of the trials, so a larger sweep gets no intervals."""


def resampled(train: Array, test: Array, counts: Array) -> dict[str, Array]:
    """NaN losses are those of diverged trials, which tie for the last rank and are left out of Pearson."""
    sound = np.isfinite(train) & np.isfinite(test)
    x, y = (np.where(sound, loss, np.inf) for loss in (train, test))
    signs = [(each > each[:, None]).astype(float) - (each < each[:, None]) for each in (x, y)]
    scaled = (np.where(sound, each, 0) / np.abs(each[sound]).max(initial=1e-300) for each in (x, y))
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, counts.sum(1).max() + 1))])
    concordant, untied = counts @ (signs[0] * signs[1]), [counts @ np.abs(each) for each in signs]
    kendall = np.zeros(len(counts))
    with np.errstate(invalid="ignore", divide="ignore"):
        for order in (np.lexsort((y, x)), np.lexsort((x, y))):
            # The copies of a trial take consecutive ranks r, and together the sum of their weights 1 / r.
            weights = np.empty_like(counts)
            weights[:, order] = np.diff(harmonic[counts[:, order].cumsum(1).astype(int)], axis=1, prepend=0)
            agreement, first, second = ((weights * each).sum(1) for each in (concordant, *untied))
            kendall += agreement / np.sqrt(first * second) / 2
        return {
            "pearson": _pearson(counts * sound, *scaled),
            "spearman": _pearson(counts, *(counts @ each for each in signs)),
            "weighted_kendall": kendall,
        }


def _pearson(counts: Array, *pair: Array) -> Array:
    x, y = (each - (counts * each).sum(1, keepdims=True) / counts.sum(1, keepdims=True) for each in pair)
    found: Array = (counts * x * y).sum(1) / np.sqrt((counts * x * x).sum(1) * (counts * y * y).sum(1))
    return np.where(np.count_nonzero(counts, axis=1) > 1, found, np.nan)


def intervals(train: Array, test: Array) -> dict[str, tuple[float, float]]:
    """95% bootstrap percentiles, over the resamples on which a statistic is defined."""
    if (size := len(train)) > MOST_TRIALS:
        return {}
    counts = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), DRAWS).astype(float)
    defined = {name: each[np.isfinite(each)] for name, each in resampled(train, test, counts).items()}
    return {name: tuple(np.quantile(each, [0.025, 0.975])) for name, each in defined.items() if len(each)}
