"""Resampled means of each estimator's errors. All columns share the draws, so differences between them are paired."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

DRAWS = 1000
BLOCK = 50
"""The weights of this many draws are held in memory at a time."""


def bootstrap_means(values: pd.DataFrame) -> NDArray[np.float64]:
    """Draws x columns of the mean of each column. The index is (trial, target), and NaN is a gap.

    The cells of one trial or one target are not independent, so trials and targets are resampled, each on
    their own, and a cell counts as often as its trial and its target were drawn together.
    """
    trial, target = (pd.factorize(values.index.get_level_values(level), sort=True)[0] for level in (0, 1))
    trials, targets = trial.max() + 1, target.max() + 1
    # The matrix has a row for each trial, and for each target the sums and then the counts.
    stacked = np.hstack([values.fillna(0), values.notna()])
    width = stacked.shape[1]
    places = np.repeat(trial, width), (target[:, None] * width + np.arange(width)).ravel()
    matrix = csr_array((stacked.ravel(), places), shape=(trials, targets * width))
    matrix = matrix.toarray() if matrix.nnz * 8 > trials * targets * width else matrix
    rng, totals = np.random.default_rng(0), []
    for _ in range(DRAWS // BLOCK):
        by_trial, by_target = (
            np.array([np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(BLOCK)], dtype=float)
            for n in (trials, targets)
        )
        totals.append(np.einsum("dt,dtc->dc", by_target, (by_trial @ matrix).reshape(BLOCK, targets, width)))
    sums, counts = np.hsplit(np.concatenate(totals), 2)
    means: NDArray[np.float64] = sums / np.where(counts > 0, counts, np.nan)
    return means


def means_over_sources(values: pd.DataFrame, source: pd.Series, kind: pd.Series) -> NDArray[np.float64]:
    """Draws x columns. Whole sources are resampled, and each kind of data that a draw has counts the same."""
    groups = values.groupby([kind, source])
    sums, counts = groups.sum(), groups.count()
    drawn = np.random.default_rng(0).multinomial(len(sums), np.full(len(sums), 1 / len(sums)), DRAWS)
    in_kind = pd.get_dummies(sums.index.get_level_values(0)).to_numpy(float)
    totals, sizes = (np.einsum("ds,sk,sc->dkc", drawn, in_kind, each.to_numpy(float)) for each in (sums, counts))
    by_kind = totals / np.where(sizes > 0, sizes, np.inf)
    kinds = (sizes > 0).sum(1)
    means: NDArray[np.float64] = by_kind.sum(1) / np.where(kinds > 0, kinds, np.nan)
    # Every draw of a single source is the same, which would give an interval of no width.
    means[:, (counts > 0).sum().to_numpy() < 2] = np.nan
    return means
