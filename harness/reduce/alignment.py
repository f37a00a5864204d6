"""How well training loss predicts loss on a target, over the trials of one model."""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from oodcast.harness.reduce.correlations import STATISTICS, Array, intervals
from oodcast.harness.reduce.norms import NORMS

NORM_STATISTICS = ("spearman", "weighted_kendall", "regret")
ENDS = ("", "_low", "_high")
COLUMNS = (
    *("model", "target", "trials", "diverged", *STATISTICS, "regret"),
    *(f"{name}{end}" for name in STATISTICS for end in ENDS[1:]),
    *(f"{name}_better_half{end}" for name in STATISTICS for end in ENDS),
    *("picked", "picked_accuracy", "best_accuracy", "pruned", "partial", "note"),
    *(f"{name}_{norm}" for norm in NORMS for name in NORM_STATISTICS),
    *("decided_by", "pearson_without", "spearman_without", "spearman_finite"),
)
FEWEST = 3
CHANGE_BY_CHANCE, CHANGE_BY_ONE = 0.1, 0.2
"""Trials decide a Pearson if it moves this far without them: all those at chance together, or else any single one."""
ALL_CORRUPTIONS = "all corruptions"


def _why_undefined(train: Array, test: Array) -> str:
    if len(train) < FEWEST:
        return f"fewer than {FEWEST} trials"
    constant = [name for name, values in (("training", train), ("target", test)) if values.min() == values.max()]
    return f"the {constant[0]} loss is constant" if constant else ""


def _pearson(train: Array, test: Array) -> float:
    # The losses are scaled first, since the loss of a trial that nearly diverged can be too large to square.
    return float(np.corrcoef(train / np.abs(train).max(), test / np.abs(test).max())[0, 1])


def _correlations(train: Array, test: Array, suffix: str = "", *, bootstrap: bool = True) -> tuple[dict[str, Any], str]:
    """The three statistics with their intervals, and why any is undefined."""
    sound = np.isfinite(train) & np.isfinite(test)
    found, note = {}, ""
    ranks = [stats.rankdata(np.where(sound, loss, np.inf)) for loss in (train, test)]
    if reason := _why_undefined(*ranks):
        note = f"undefined: {reason if sound.any() else 'all trials diverged'}"
    else:
        found = {"spearman": _pearson(*ranks), "weighted_kendall": stats.weightedtau(-ranks[0], -ranks[1]).statistic}
        if reason := _why_undefined(train[sound], test[sound]):
            note = f"Pearson undefined: {reason}, leaving out the diverged"
        else:
            found["pearson"] = _pearson(train[sound], test[sound])
    ends = intervals(train, test) if found and bootstrap else {}
    row = {f"{name}{suffix}{end}": math.nan for name in STATISTICS for end in ENDS}
    for name, value in found.items():
        row.update(zip((f"{name}{suffix}{end}" for end in ENDS), (value, *ends.get(name, ())), strict=False))
    return row, note


def align(train: Array, test: Array, accuracy: Array) -> dict[str, Any]:
    """The statistics of one model on one target. A diverged trial has NaN for its losses.

    Diverged trials tie for the last rank and are left out of Pearson. The weighted Kendall is scipy's, with
    hyperbolic weights that are largest at the lowest losses.
    """
    sound = np.isfinite(train) & np.isfinite(test)
    row, note = _correlations(train, test)
    # In a short sweep the under-trained trials make any net look aligned.
    ranks = stats.rankdata(np.where(sound, train, np.inf))
    better = sound & (ranks <= np.median(ranks))
    row |= _correlations(train[better], test[better], "_better_half")[0]
    row["spearman_finite"] = _correlations(train[sound], test[sound], bootstrap=False)[0]["spearman"]
    picked = accuracy[np.nanargmin(train)] if np.isfinite(train).any() else math.nan
    best = accuracy[sound].max() if sound.any() else math.nan
    return row | {
        "trials": len(train),
        "diverged": int((~sound).sum()),
        "regret": best - picked,
        "picked_accuracy": picked,
        "best_accuracy": best,
        "note": note,
    }


def _ranking_by(norm: str, trials: pd.DataFrame) -> dict[str, float]:
    """With a norm on the target in the place of the training loss. Nothing unless every sound trial has it."""
    values, sound = trials[norm].to_numpy(float), trials["loss"].notna()
    if not sound.any() or np.isnan(values[sound]).any():
        return {}
    row = _correlations(values, trials["loss"].to_numpy(), bootstrap=False)[0]
    row["regret"] = trials["accuracy"].max() - trials["accuracy"].iloc[np.nanargmin(values)]
    return {f"{name}_{norm}": row[name] for name in NORM_STATISTICS}


def _without_deciders(trials: pd.DataFrame, at_chance: Collection[str], pearson: float) -> dict[str, Any]:
    """The trials that decide the Pearson correlation, if any do, and the correlations without them."""
    sound = trials[np.isfinite(trials["train_loss"]) & np.isfinite(trials["loss"])]
    if math.isnan(pearson) or len(sound) <= FEWEST:
        return {}
    # Only a trial with an extreme loss can move a correlation far by itself.
    extremes = {
        sound["trial"][end] for loss in ("train_loss", "loss") for end in (sound[loss].idxmin(), sound[loss].idxmax())
    }
    groups = [(sound["trial"][sound["trial"].isin(at_chance)].tolist(), CHANGE_BY_CHANCE)]
    found = []
    for names, least in [*groups, *(([name], CHANGE_BY_ONE) for name in sorted(extremes))]:
        rest = sound[~sound["trial"].isin(names)]
        train, test = rest["train_loss"].to_numpy(), rest["loss"].to_numpy()
        if names and not _why_undefined(train, test) and (change := abs(_pearson(train, test) - pearson)) >= least:
            found.append((least == CHANGE_BY_CHANCE, change, names))
    if not found:
        return {}
    *_, names = max(found)
    rest = trials[~trials["trial"].isin(names)]
    row = _correlations(rest["train_loss"].to_numpy(), rest["loss"].to_numpy(), bootstrap=False)[0]
    return {"decided_by": " ".join(names), "pearson_without": row["pearson"], "spearman_without": row["spearman"]}


def alignment_table(cells: pd.DataFrame, at_chance: Collection[str] = ()) -> pd.DataFrame:
    """`cells` has a row for each trial and target. Pruned trials are counted, and enter no statistic."""
    rows = []
    for (model, target), group in cells[cells["labelled"]].groupby(["model", "target"], sort=False):
        full = group[group["outcome"] != "pruned"]
        if len(full):
            train = full["train_loss"].to_numpy()
            picked = full["trial"].iloc[np.nanargmin(train)] if np.isfinite(train).any() else ""
            facts = {"model": model, "target": target, "picked": picked, "pruned": len(group) - len(full)}
            statistics = align(train, full["loss"].to_numpy(), full["accuracy"].to_numpy())
            statistics |= {"decided_by": ""} | _without_deciders(full, at_chance, statistics["pearson"])
            for norm in NORMS:
                statistics |= _ranking_by(norm, full)
            rows.append(facts | statistics | {"partial": bool(group["partial"].any())})
    return pd.DataFrame(rows, columns=COLUMNS)


def _severities(cells: pd.DataFrame) -> pd.Series:
    """A corruption is a synthetic target whose name ends in its severity."""
    names = cells.loc[cells["synthetic"].astype(bool), "target"].unique()
    return cells["target"].map({name: f"severity {name[-1]}" for name in names if re.fullmatch(r".+_[1-5]", name)})


def _pooled(cells: pd.DataFrame, names: pd.Series | str) -> pd.DataFrame:
    """Each trial's means over the targets that get one name. One that is not finite makes the mean so too."""
    groups = cells.assign(target=names).groupby(["trial", "target"], sort=False)
    means = groups[["loss", "accuracy", "balanced_accuracy", *NORMS]].mean(skipna=False)
    return means.join(groups[["model", "outcome", "train_loss", "labelled", "partial"]].first()).reset_index()


def by_severity(cells: pd.DataFrame) -> pd.DataFrame:
    """The corruptions alone: pooled by severity, and all together. Nothing unless there are several."""
    levels = _severities(cells).dropna().sort_values(kind="stable")
    corrupted = cells.loc[levels.index]
    if corrupted["target"].nunique() < 2:
        return cells[:0]
    parts = [levels, ALL_CORRUPTIONS] if levels.nunique() > 1 else [ALL_CORRUPTIONS]
    return pd.concat([_pooled(corrupted, names) for names in parts], ignore_index=True)


def with_pooled_corruptions(cells: pd.DataFrame) -> pd.DataFrame:
    pooled = by_severity(cells).query("target == @ALL_CORRUPTIONS")
    return pd.concat([cells[_severities(cells).isna()], pooled], ignore_index=True) if len(pooled) else cells
