"""The tables on which estimator can be trusted."""

import math
from typing import Any

import pandas as pd

from oodcast.harness.reduce.leaderboard import (
    AT_CHANCE,
    DIVERGED,
    NOT_COMPUTED,
    NOT_FINITE,
    has_several_kinds,
    in_main_scenario,
    unranked_targets,
)
from oodcast.harness.report.view import View, described, listed, number, overlap_note, partial_note, percent
from oodcast.harness.store.results import Results


def label(row: Any) -> str:
    return str(row.estimator) + (" (reduced)" if row.reduced else "") + (" †" if row.developed_on_test else "")


def row_notes(board: pd.DataFrame) -> list[str]:
    """What the marks in the rows' labels mean."""
    reduced = board[board["reduced"].astype(bool)].groupby("reduced", sort=False)["estimator"].agg(list)
    notes = [f"{', '.join(names)} {'are' if names[1:] else 'is'} reduced: {how}." for how, names in reduced.items()]
    if board["developed_on_test"].any():
        notes.append("† marks a method that was developed on the benchmark's test sources.")
    return notes


def resampling_note(tables: Results) -> str:
    if has_several_kinds(tables):
        return "Each kind of data has the same weight, and intervals resample whole sources."
    return "Intervals resample trials and targets."


def interval_text(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{percent(low)} to {percent(high)}"


def leaderboard_view(tables: Results) -> View:
    board, estimates = tables.leaderboard, tables.estimates
    rows = [
        [
            label(row),
            number(row.rank, ".0f", "gap" if row.gaps else "") + ("=" if row.tied and board["tied"].sum() > 1 else ""),
            *(percent(row.mae), interval_text(row.mae_low, row.mae_high), percent(row.bias, "+"), number(row.r2)),
            *(str(row.cells), number(row.seconds, ".3f")),
        ]
        for row in board.itertuples()
        if row.cells or row.gaps or tables.evaluations["labelled"].any()
    ]
    notes = [
        "MAE is the mean absolute error. Bias is the mean signed error, and is above 0 if estimates are too hopeful.",
        f"A cell is one trial on one target. {resampling_note(tables)} R² is the fit on the meta-sets.",
        "= marks a tie with the leader: the 95% interval of their paired difference includes 0.",
        *row_notes(board),
        *(f"{row.estimator} uses {row.extra}." for row in board.itertuples() if row.extra),
        *(
            f"{row.estimator}'s own 90% intervals hold the truth in {row.coverage:.0%} of cells, "
            f"and are {percent(row.width)} points wide on average."
            for row in board.dropna(subset="coverage").itertuples()
        ),
    ]
    left_out = estimates[~estimates["ranked"] & in_main_scenario(estimates)]
    for note in (DIVERGED, AT_CHANCE, NOT_FINITE):
        if len(trials := left_out.loc[left_out["note"] == note, "trial"].unique()):
            notes.append(f"Left out, {len(trials)} of the trials: {note} ({listed(trials, 3)}).")
    gaps = left_out[left_out["eligible"] & left_out["predicted"].isna()].drop_duplicates("estimator")
    reasons = dict(zip(gaps["estimator"], gaps["note"], strict=True))
    for row in board[board["gaps"] > 0].itertuples():
        reason = reasons.get(row.estimator, NOT_COMPUTED)
        notes.append(f"{row.estimator} has no rank, as it lacks {row.gaps} cells: {reason}")
    if extra := ", ".join(unranked_targets(tables)):
        notes.append(f"These targets are scored, but not ranked on: {extra}.")
    if (tables.estimators["family"] == "hess_grad_unit").any():
        notes.append("hess_grad is the published method. hess_grad_unit is oodcast's variant of it.")
    if development := ", ".join(tables.sets.loc[tables.sets["development"], "target"].unique()):
        notes.append(f"Parameters were chosen on {development}, and the figures are from the other targets.")
    elif tables.estimators["family"].duplicated().any():
        notes.append("To choose among the rows of one estimator on other targets than these, set development.")
    header = ["estimator", "rank", "MAE", "95% interval", "bias", "R²", "cells", "seconds"]
    return View(
        "Error of the estimated accuracy, in points",
        header,
        rows,
        notes + partial_note(estimates[in_main_scenario(estimates)]) + overlap_note(tables),
    )


def detail_view(tables: Results) -> View:
    rows = [
        [
            *(label(row), percent(row.behind), interval_text(row.behind_low, row.behind_high)),
            *map(percent, (row.mae_natural, row.mae_synthetic, row.worst)),
            *map(number, (row.spearman_targets, row.spearman_models)),
            percent(row.meta_error),
        ]
        for row in tables.leaderboard.itertuples()
        if row.cells
    ]
    header = [
        "estimator",
        "behind",
        "95% interval",
        "natural",
        "synthetic",
        "worst",
        "ranks targets",
        "ranks models",
        "meta-sets",
    ]
    notes = [
        "Behind: the paired difference from the leader. The two rankings are mean Spearman correlations.",
        "Meta-sets: a regression's error on each meta-set when that is left out. It needs no target labels.",
    ]
    return View("Errors in detail, in points", header, rows, notes + partial_note(tables.targets))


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
    return View("MAE by target, in points", ["estimator", *targets, "ranked"], rows, notes + partial_note(cells))


def best_on_validation(tables: Results) -> pd.DataFrame:
    """The trials that have a validation accuracy, best first."""
    trials = tables.trials.dropna(subset="validation_accuracy")
    return trials.sort_values("validation_accuracy", ascending=False, kind="stable")


def _with_bounds(row: Any) -> str:
    return percent(row.predicted) + ("" if math.isnan(row.low) else f" ({interval_text(row.low, row.high)})")


def unlabelled_view(tables: Results) -> View:
    targets = list(tables.evaluations.loc[~tables.evaluations["labelled"], "target"].unique())
    best, rows = "".join(best_on_validation(tables)["trial"][:1]), []
    cells = tables.estimates[(tables.estimates["trial"] == best) & tables.estimates["target"].isin(targets)]
    for name, own in cells.groupby("estimator", sort=False):
        texts = {row.target: _with_bounds(row) for row in own.dropna(subset="predicted").itertuples()}
        rows.append([str(name), *(texts.get(target, "gap") for target in targets)])
    notes = [f"For trial {best}, {described(tables.trials, best)}, the best on the validation set."] if best else []
    notes.append("estimates.csv has every trial.")
    for (target, doubt), own in cells[cells["doubt"] != ""].groupby(["target", "doubt"], sort=False):
        notes.append(f"On {target}, doubt {', '.join(own['estimator'])}: {doubt}.")
    return View("Estimated accuracy on targets without labels, in percent", ["estimator", *targets], rows, notes)
