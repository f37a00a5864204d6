"""Mean absolute errors of the estimators, on the same cells. A cell is one trial on one target."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from oodcast.harness.plan.model import EstimatorInfo

COLUMNS = (
    *("estimator", "mae", "mae_low", "mae_high", "cells", "seconds", "rank", "bias", "worst"),
    *("mae_natural", "mae_synthetic", "r2", "gaps", "diverged", "reduced", "partial"),
)
DRAWS = 1000
BLOCK = 50  # draws whose weights are held at one time


def bootstrap_means(values: pd.DataFrame) -> NDArray[np.float64]:
    """Draws x columns of the mean of each column. The index is (trial, target), and NaN is a gap.

    The cells of one trial or one target are not independent, so trials and targets are resampled, each on
    their own, and a cell counts as often as its trial and its target were drawn together. All columns share
    the draws, so differences between them are paired.
    """
    trial, target = (pd.factorize(values.index.get_level_values(level), sort=True)[0] for level in (0, 1))
    trials, targets = trial.max() + 1, target.max() + 1
    # Sums and counts side by side: trials x (targets x 2 columns).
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


def leaderboard_table(estimates: pd.DataFrame, estimators: list[EstimatorInfo], diverged: int) -> pd.DataFrame:
    """An estimator with a gap is scored on the cells that it has, gets no rank, and changes no other row."""
    names = [estimator.name for estimator in estimators]
    counted = estimates[estimates["counts"]].assign(error=lambda cells: cells["predicted"] - cells["true"])
    errors = counted.pivot(index=["trial", "target"], columns="estimator", values="error").reindex(columns=names)
    sizes = errors.abs().astype(float)
    board = pd.DataFrame({"mae": sizes.mean(), "cells": sizes.count(), "gaps": sizes.isna().sum()}, index=names)
    board = board.assign(bias=errors.mean(), worst=sizes.max(), mae_low=np.nan, mae_high=np.nan)
    if len(sizes) > 1:
        draws = pd.DataFrame(bootstrap_means(sizes), columns=names)
        board = board.assign(mae_low=draws.quantile(0.025), mae_high=draws.quantile(0.975))
    for kind, cells in (
        ("natural", counted[~counted["synthetic"]]),
        ("synthetic", counted[counted["synthetic"]]),
    ):
        board[f"mae_{kind}"] = cells["error"].abs().groupby(cells["estimator"]).mean()
    board = board.assign(
        seconds=estimates.groupby("estimator")["seconds"].mean(),
        r2=counted.groupby("estimator")["r2"].mean(),
        rank=board["mae"].where(board["gaps"] == 0).rank(method="min"),
        diverged=diverged,
        reduced=[estimator.reduced for estimator in estimators],
        partial=bool(estimates["partial"].any()),
    )
    board = board.sort_values(["rank", "mae"], kind="stable").rename_axis("estimator").reset_index()
    return board[list(COLUMNS)]
