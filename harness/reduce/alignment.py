"""How well training loss predicts loss on a target, over the trials of one model."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

Array = NDArray[np.float64]
COLUMNS = (
    *("model", "target", "trials", "diverged", "pearson", "spearman", "weighted_kendall", "regret"),
    *("pearson_better_half", "picked", "picked_accuracy", "best_accuracy", "pruned", "partial", "note"),
)
FEWEST = 3


def _why_undefined(train: Array, test: Array) -> str:
    if len(train) < FEWEST:
        return f"fewer than {FEWEST} trials"
    constant = [name for name, values in (("training", train), ("target", test)) if values.min() == values.max()]
    return f"the {constant[0]} loss is constant" if constant else ""


def _pearson(train: Array, test: Array) -> float:
    # Scaled first, since the loss of a trial that nearly diverged can be too large to square.
    return float(np.corrcoef(train / np.abs(train).max(), test / np.abs(test).max())[0, 1])


def align(train: Array, test: Array, accuracy: Array) -> dict[str, Any]:
    """The statistics of one model on one target. A diverged trial has NaN for its losses.

    Diverged trials tie for the last rank and are left out of Pearson. The weighted Kendall is scipy's, with
    hyperbolic weights that are largest at the lowest losses.
    """
    sound = np.isfinite(train) & np.isfinite(test)
    row: dict[str, Any] = dict.fromkeys(["pearson", "spearman", "weighted_kendall", "pearson_better_half"], math.nan)
    notes = []
    ranks = [stats.rankdata(np.where(sound, loss, np.inf)) for loss in (train, test)]
    if reason := _why_undefined(*ranks):
        notes.append(f"undefined: {reason if sound.any() else 'all trials diverged'}")
    else:
        row.update(spearman=_pearson(*ranks), weighted_kendall=stats.weightedtau(-ranks[0], -ranks[1]).statistic)
        if reason := _why_undefined(train[sound], test[sound]):
            notes.append(f"Pearson undefined: {reason}, leaving out the diverged")
        else:
            row["pearson"] = _pearson(train[sound], test[sound])
    # In a short sweep the under-trained trials make any net look aligned.
    better = sound & (ranks[0] <= np.median(ranks[0]))
    if not _why_undefined(train[better], test[better]):
        row["pearson_better_half"] = _pearson(train[better], test[better])
    picked = accuracy[np.nanargmin(train)] if np.isfinite(train).any() else math.nan
    best = accuracy[sound].max() if sound.any() else math.nan
    return row | {
        "trials": len(train),
        "diverged": int((~sound).sum()),
        "regret": best - picked,
        "picked_accuracy": picked,
        "best_accuracy": best,
        "note": "; ".join(notes),
    }


def alignment_table(cells: pd.DataFrame) -> pd.DataFrame:
    """`cells` has a row for each trial and target. Pruned trials are counted, and enter no statistic."""
    rows = []
    for (model, target), group in cells[cells["labelled"]].groupby(["model", "target"], sort=False):
        full = group[group["outcome"] != "pruned"]
        if len(full):
            train = full["train_loss"].to_numpy()
            picked = full["trial"].iloc[np.nanargmin(train)] if np.isfinite(train).any() else ""
            facts = {"model": model, "target": target, "picked": picked, "pruned": len(group) - len(full)}
            statistics = align(train, full["loss"].to_numpy(), full["accuracy"].to_numpy())
            rows.append(facts | statistics | {"partial": bool(group["partial"].any())})
    return pd.DataFrame(rows, columns=COLUMNS)
