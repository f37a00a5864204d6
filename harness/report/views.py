"""The tables as people read them: rounded, in percent, with their notes. The terminal and the page share these."""

import math
from dataclasses import dataclass

import pandas as pd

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


def leaderboard_view(tables: Results) -> View:
    board, estimates = tables.leaderboard, tables.estimates
    rows = [
        [
            row.estimator + (" (reduced)" if row.reduced else ""),
            number(row.rank, ".0f", "gap" if row.gaps else ""),
            percent(row.mae),
            "" if math.isnan(row.mae_low) else f"{percent(row.mae_low)} to {percent(row.mae_high)}",
            *(percent(row.bias, "+"), number(row.r2), str(row.cells), number(row.seconds, ".3f")),
        ]
        for row in board.itertuples()
    ]
    notes = [
        "A cell is one trial on one target. Intervals resample trials and targets. R² is the fit on the meta-sets."
    ]
    notes += [f"{row.estimator} is reduced: {row.reduced}." for row in board.itertuples() if row.reduced]
    left_out = estimates[~estimates["ranked"].astype(bool)]
    for note in ("diverged", "the model is at chance level", "the logits are not finite"):
        if count := left_out.loc[left_out["note"] == note, "trial"].nunique():
            notes.append(f"Left out, {count} of the trials: {note}.")
        left_out = left_out[left_out["note"] != note]
    for row in board[board["gaps"] > 0].itertuples():
        reason = left_out.loc[left_out["estimator"] == row.estimator, "note"].iloc[0]
        notes.append(f"{row.estimator} has no rank, because it lacks {row.gaps} cells. The first: {reason}")
    header = ["estimator", "rank", "MAE", "95% interval", "bias", "R²", "cells", "seconds"]
    return View("Error of the estimated accuracy, in points", header, rows, notes + _partial_note(estimates))


def target_view(tables: Results) -> View:
    """MAE by target, in the layout of the Hess&Grad paper's tables."""
    cells = tables.estimates[tables.estimates["ranked"].astype(bool)]
    targets = list(cells["target"].unique())
    errors = (cells["predicted"] - cells["true"]).abs().groupby([cells["estimator"], cells["target"]]).mean()
    truth = cells.drop_duplicates(["trial", "target"]).groupby("target")["true"].mean()
    rows = [["true accuracy", *(percent(truth[target]) for target in targets), ""]] if targets else []
    for row in tables.leaderboard[tables.leaderboard["cells"] > 0].itertuples():
        own = [number(100 * errors.get((row.estimator, target), math.nan), ".1f", "gap") for target in targets]
        rows.append([row.estimator + (" (reduced)" if row.reduced else ""), *own, percent(row.mae)])
    return View("MAE by target, in points", ["estimator", *targets, "all"], rows, _partial_note(cells))
