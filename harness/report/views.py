"""The tables as people read them: rounded, in percent, with their notes. The terminal and the page share these."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from oodcast.harness.reduce.leaderboard import AT_CHANCE, DIVERGED, NOT_COMPUTED, NOT_FINITE
from oodcast.harness.store.results import Results


@dataclass(frozen=True)
class View:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    labels: int = 1
    """How many columns at the left are names, not numbers."""


def number(value: float, pattern: str = ".2f", missing: str = "") -> str:
    return missing if math.isnan(value) else format(value, pattern)


def percent(value: float, sign: str = "") -> str:
    return number(100 * value, f"{sign}.1f")


def settings_text(trials: pd.DataFrame) -> list[str]:
    """What sets each trial apart from the others of its model."""
    names = ["seed", *(name for name in trials if "." in name and name != "model.name")]
    rows = trials[names].astype(object).to_numpy()
    return [
        ", ".join(f"{name}={value}" for name, value in zip(names, row, strict=True) if pd.notna(value)) for row in rows
    ]


def counts_line(tables: Results) -> str:
    counts = tables.trials["status"].value_counts()
    return f"{len(tables.trials):,} trials: " + ", ".join(f"{count:,} {status}" for status, count in counts.items())


def _partial_note(frame: pd.DataFrame) -> list[str]:
    names = ", ".join(frame.loc[frame["partial"].astype(bool), "target"].unique())
    return (
        [f"From partial copies of published data, so not comparable with published figures: {names}."] if names else []
    )


def alignment_view(tables: Results) -> View:
    frame = tables.alignment
    rows = [
        [
            *(row.model, row.target, str(row.trials), str(row.diverged)),
            *(number(value, missing="undefined") for value in (row.pearson, row.spearman, row.weighted_kendall)),
            number(100 * row.regret, ".1f", "undefined"),
        ]
        for row in frame.itertuples()
    ]
    notes = ["Regret: the best trial's accuracy less that of the trial with the lowest training loss, in points."]
    for note, group in frame[frame["note"] != ""].groupby("note", sort=False):
        notes.append(f"{', '.join(group['model'].unique())}: {note}.")
    if pruned := int((tables.trials["status"] == "pruned").sum()):
        notes.append(f"{pruned} pruned trials are left out, so these figures describe the survivors alone.")
    header = ["model", "target", "trials", "diverged", "Pearson", "Spearman", "w. Kendall", "regret"]
    return View("Alignment of training loss with target loss", header, rows, notes + _partial_note(frame), labels=2)


def label(row: Any) -> str:
    return str(row.estimator) + (" (reduced)" if row.reduced else "")


def _interval(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{percent(low)} to {percent(high)}"


def leaderboard_view(tables: Results) -> View:
    board, estimates = tables.leaderboard, tables.estimates
    rows = [
        [
            label(row),
            number(row.rank, ".0f", "gap" if row.gaps else "") + ("=" if row.tied and board["tied"].sum() > 1 else ""),
            *(percent(row.mae), _interval(row.mae_low, row.mae_high), percent(row.bias, "+"), number(row.r2)),
            *(str(row.cells), number(row.seconds, ".3f")),
        ]
        for row in board.itertuples()
        if row.cells or row.gaps or tables.evaluations["labelled"].any()
    ]
    notes = [
        "A cell is one trial on one target. Intervals resample trials and targets. R² is the fit on the meta-sets.",
        "= marks a tie with the leader: the 95% interval of their paired difference includes 0.",
        *(f"{row.estimator} is reduced: {row.reduced}." for row in board.itertuples() if row.reduced),
    ]
    left_out = estimates[~estimates["ranked"]]
    for note in (DIVERGED, AT_CHANCE, NOT_FINITE):
        if count := left_out.loc[left_out["note"] == note, "trial"].nunique():
            notes.append(f"Left out, {count} of the trials: {note}.")
    gaps = left_out[left_out["eligible"] & left_out["predicted"].isna()].drop_duplicates("estimator")
    reasons = dict(zip(gaps["estimator"], gaps["note"], strict=True))
    for row in board[board["gaps"] > 0].itertuples():
        reason = reasons.get(row.estimator, NOT_COMPUTED)
        notes.append(f"{row.estimator} has no rank, as it lacks {row.gaps} cells: {reason}")
    if development := ", ".join(tables.sets.loc[tables.sets["development"], "target"].unique()):
        notes.append(f"Parameters were chosen on {development}, and the figures are from the other targets.")
    elif tables.estimators["family"].duplicated().any():
        notes.append("To choose among the rows of one estimator on other targets than these, set development.")
    header = ["estimator", "rank", "MAE", "95% interval", "bias", "R²", "cells", "seconds"]
    return View("Error of the estimated accuracy, in points", header, rows, notes + _partial_note(estimates))


def detail_view(tables: Results) -> View:
    rows = [
        [
            *(label(row), percent(row.behind), _interval(row.behind_low, row.behind_high)),
            *map(percent, (row.mae_natural, row.mae_synthetic, row.worst)),
            *map(number, (row.spearman_targets, row.spearman_models)),
        ]
        for row in tables.leaderboard.itertuples()
        if row.cells
    ]
    header = ["estimator", "behind", "95% interval", "natural", "synthetic", "worst", "ranks targets", "ranks models"]
    notes = ["Behind: the paired difference from the leader. The last two are mean Spearman correlations."]
    return View("Errors in detail, in points", header, rows, notes + _partial_note(tables.targets))


def target_view(tables: Results) -> View:
    """MAE by target, in the layout of the Hess&Grad paper's tables."""
    cells = tables.targets
    truth = cells.sort_values("cells", kind="stable").groupby("target")["true"].last()
    targets, errors = list(cells["target"].unique()), cells.set_index(["estimator", "target"])["mae"].to_dict()
    rows = [["true accuracy", *(percent(truth[target]) for target in targets), ""]] if targets else []
    for row in tables.leaderboard[tables.leaderboard["cells"] > 0].itertuples():
        own = [number(100 * errors.get((row.estimator, target), math.nan), ".1f", "gap") for target in targets]
        rows.append([label(row), *own, percent(row.mae)])
    masked = ", ".join(tables.evaluations.loc[tables.evaluations["masked"], "target"].unique())
    notes = [f"Judged on the logits of their own classes alone: {masked}."] if masked else []
    return View("MAE by target, in points", ["estimator", *targets, "all"], rows, notes + _partial_note(cells))


def best_on_validation(tables: Results) -> pd.DataFrame:
    """The trials that have a validation accuracy, best first."""
    trials = tables.trials.dropna(subset="validation_accuracy")
    return trials.sort_values("validation_accuracy", ascending=False, kind="stable")


def unlabelled_view(tables: Results) -> View:
    targets = list(tables.evaluations.loc[~tables.evaluations["labelled"], "target"].unique())
    best, rows = "".join(best_on_validation(tables)["trial"][:1]), []
    cells = tables.estimates[(tables.estimates["trial"] == best) & tables.estimates["target"].isin(targets)]
    for name, own in cells.groupby("estimator", sort=False):
        values = own.set_index("target")["predicted"]
        rows.append([str(name), *(number(100 * values.get(target, math.nan), ".1f", "gap") for target in targets)])
    notes = [f"For trial {best}, the best on the validation set. estimates.csv has every trial."]
    return View("Estimated accuracy on targets without labels, in percent", ["estimator", *targets], rows, notes)


VIEWS = {
    "alignment": alignment_view,
    "leaderboard": leaderboard_view,
    "details": detail_view,
    "targets": target_view,
    "unlabelled": unlabelled_view,
}
