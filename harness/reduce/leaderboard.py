"""Mean absolute errors of the estimators, on the same cells. A cell is one trial on one target."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from oodcast.harness.store.results import Results

COLUMNS = (
    *("estimator", "mae", "mae_low", "mae_high", "cells", "seconds", "rank", "behind", "behind_low", "behind_high"),
    *("tied", "bias", "worst", "mae_natural", "mae_synthetic", "spearman_targets", "spearman_models", "r2"),
    *("gaps", "diverged", "reduced", "partial", "coverage", "width", "doubted", "extra", "meta_error"),
)
DIVERGED, AT_CHANCE, NOT_FINITE = "diverged", "the model is at chance level", "the logits are not finite"
NO_LABELS, NOT_COMPUTED = "the target has no labels", "not computed"
DRAWS = 1000
BLOCK = 50
"""The weights of this many draws are held in memory at a time."""


def bootstrap_means(values: pd.DataFrame) -> NDArray[np.float64]:
    """Draws x columns of the mean of each column. The index is (trial, target), and NaN is a gap.

    The cells of one trial or one target are not independent, so trials and targets are resampled, each on
    their own, and a cell counts as often as its trial and its target were drawn together. All columns share
    the draws, so differences between them are paired.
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


def unranked_targets(tables: Results) -> list[str]:
    """Those that the key `ranked` leaves out, unless that would leave none to rank on."""
    sets = tables.sets[~tables.sets["development"]]
    return [] if sets["extra"].all() else list(sets.loc[sets["extra"], "target"].unique())


def ranked_estimates(tables: Results) -> tuple[pd.DataFrame, list[str]]:
    """The estimates with `ranked`, and the estimators that have a row in the leaderboard.

    With development targets, each family is represented by its best row on those, and ranked on the others.
    """
    estimates, estimators = tables.estimates, tables.estimators
    development = estimates["target"].isin(tables.sets.loc[tables.sets["development"], "target"])
    if development.any():
        cells = estimates[development & estimates["eligible"]]
        errors = (cells["predicted"] - cells["true"]).abs().fillna(1).groupby(cells["estimator"]).mean()
        by_error = estimators.assign(error=estimators["estimator"].map(errors)).sort_values("error", kind="stable")
        estimators = by_error.drop_duplicates("family").sort_index()
    names = list(estimators["estimator"])
    counted = estimates["eligible"] & ~development & estimates["estimator"].isin(names)
    shown = counted & estimates["predicted"].notna()
    counted &= ~estimates["target"].isin(unranked_targets(tables))
    found = estimates.assign(counted=counted, shown=shown, ranked=counted & shown)
    return found[[*found.columns[:5], "ranked", *found.columns[5:].drop("ranked")]], names


def mean_spearman(predicted: pd.DataFrame, true: pd.Series, within: str) -> pd.Series:
    """For each column, the mean rank correlation with the truth within groups of 3 or more cells."""
    truth = predicted.mul(0).add(true.astype(float), axis=0)  # Each column keeps its own gaps.
    ranks = (each.groupby(level=within).rank() for each in (predicted, truth))
    x, y = (each - each.groupby(level=within).transform("mean") for each in ranks)
    xy, xx, yy = ((a * b).groupby(level=within).sum(min_count=3) for a, b in ((x, y), (x, x), (y, y)))
    return (xy / np.sqrt(xx * yy)).mean()


def leaderboard_table(estimates: pd.DataFrame, names: list[str], tables: Results) -> pd.DataFrame:
    """An estimator with a gap is scored on the cells that it has, gets no rank, and changes no other row."""
    if not names:
        return pd.DataFrame(columns=COLUMNS, dtype=float)
    counted = estimates[estimates["counted"]]
    predicted = counted.pivot(index=["trial", "target"], columns="estimator", values="predicted")
    predicted = predicted.reindex(columns=names).astype(float)
    cells = counted.drop_duplicates(["trial", "target"]).set_index(["trial", "target"]).reindex(predicted.index)
    errors = predicted.sub(cells["true"].astype(float), axis=0)
    sizes, synthetic = errors.abs(), cells["synthetic"].astype(bool)
    board = pd.DataFrame({"mae": sizes.mean(), "cells": sizes.count(), "gaps": sizes.isna().sum()}, index=names)
    bounded = counted.dropna(subset="low")
    intervals = pd.DataFrame(
        {
            "coverage": bounded["true"].between(bounded["low"], bounded["high"]),
            "width": bounded["high"] - bounded["low"],
            "doubted": bounded["doubt"] != "",
        },
        dtype=float,
    )
    board = (
        board.join(intervals.groupby(bounded["estimator"]).mean())
        .assign(
            extra=tables.estimators.set_index("estimator")["extra"],
            rank=board["mae"].where(board["gaps"] == 0).rank(method="min"),
            bias=errors.mean(),
            worst=sizes.max(),
            mae_natural=sizes.loc[~synthetic].mean(),
            mae_synthetic=sizes.loc[synthetic].mean(),
            spearman_targets=mean_spearman(predicted, cells["true"], "trial"),
            spearman_models=mean_spearman(predicted, cells["true"], "target"),
            seconds=estimates.groupby("estimator")["seconds"].mean(),
            meta_error=counted.groupby("estimator")["meta_error"].mean(),
            r2=counted.groupby("estimator")["r2"].mean(),
            diverged=int((tables.trials["status"] == "diverged").sum()),
            reduced=tables.estimators.set_index("estimator")["reduced"],
            partial=bool(estimates["partial"].any()),
            tied=False,
        )
        .sort_values(["rank", "mae"], kind="stable")
    )
    if len(sizes) > 1:
        draws = pd.DataFrame(bootstrap_means(sizes), columns=names)
        ranked = list(board.index[board["rank"].notna()])
        behind = draws[ranked].sub(draws[board.index[0]], axis=0)
        board = board.assign(mae_low=draws.quantile(0.025), mae_high=draws.quantile(0.975))
        board = board.assign(behind_low=behind.quantile(0.025), behind_high=behind.quantile(0.975))
        board["tied"] = board["behind_low"] <= 0
    board["behind"] = board["mae"].where(board["rank"].notna()).pipe(lambda mae: mae - mae.min())
    return board.rename_axis("estimator").reset_index().reindex(columns=COLUMNS)


def target_table(estimates: pd.DataFrame) -> pd.DataFrame:
    """The error of each estimator on each target, also on those that the leaderboard leaves out."""
    cells = estimates[estimates["shown"]].assign(bias=lambda each: each["predicted"] - each["true"])
    groups = cells.assign(mae=cells["bias"].abs()).groupby(["estimator", "target"], sort=False)
    means = {name: (name, "mean") for name in ("mae", "bias", "true")}
    return groups.agg(**means, cells=("mae", "size"), partial=("partial", "any")).reset_index()
