"""The page's tables: what the filters act on in each view, and the lists of trials and estimates."""

from typing import Any, NamedTuple

import pandas as pd

from oodcast.harness.reduce.left_out import left_out_table
from oodcast.harness.report.estimator_views import label
from oodcast.harness.report.text import csv_parts, latex_parts
from oodcast.harness.report.view import CHECKPOINT, View, file_names, is_trained_here, settings_text, swept_keys
from oodcast.harness.store.results import Results

COLUMN_KINDS = {
    "model": ["model", "of"],
    "target": ["target"],
    "estimator": ["estimator", "other row", "rule", "of"],
}
"""The headers of the columns that may name each kind of thing."""


class Listing(NamedTuple):
    """A table that the browser fills. `forms` says how to show a column, where that is not by its type."""

    title: str
    note: str
    rows: pd.DataFrame
    forms: dict[str, str]


def choices(tables: Results) -> dict[str, list[str]]:
    return {
        "model": tables.trials["model"].unique().tolist(),
        "target": tables.evaluations["target"].unique().tolist(),
        "estimator": tables.estimators["estimator"].tolist(),
    }


def view_facts(view: View, tables: Results) -> dict[str, Any]:
    """The model, target and estimator of each row and column, and the lines of the view's files."""
    known = {kind: dict(zip(names, names, strict=True)) for kind, names in choices(tables).items()}
    known["estimator"] |= {label(row): row.estimator for row in tables.leaderboard.itertuples()}
    places = [
        (kind, view.header.index(name))
        for kind, names in COLUMN_KINDS.items()
        for name in names
        if name in view.header[: view.labels]
    ]
    rows = [{kind: known[kind][row[place]] for kind, place in places if row[place] in known[kind]} for row in view.rows]
    columns = [
        {kind: name for kind in ("model", "target") if place >= view.labels and name in known[kind]}
        for place, name in enumerate(view.header)
    ]
    return {"rows": rows, "columns": columns, "csv": csv_parts(view)._asdict(), "tex": latex_parts(view)._asdict()}


def listings(tables: Results) -> dict[str, Listing]:
    trials, evaluations = tables.trials, tables.evaluations
    if CHECKPOINT in trials:
        trials = trials.assign(**{CHECKPOINT: file_names(trials[CHECKPOINT])})
    figures = ["validation_accuracy", "target_accuracy", "train_loss", "train_accuracy", "steps", "train_seconds"]
    if not is_trained_here(tables):
        figures = figures[:2]
    trials = trials.assign(target_accuracy=trials["trial"].map(evaluations.groupby("trial")["accuracy"].mean()))
    trials = trials[
        ["trial", "model", "status", *figures[:2], *swept_keys(trials), "seed", *figures[2:], "fixed_settings"]
    ]
    estimates = tables.estimates[tables.estimates["target"].isin(evaluations["target"].unique())]
    estimates = estimates.assign(error=estimates["predicted"] - estimates["true"])
    estimates = estimates[["trial", "model", "target", "estimator", "predicted", "true", "error", "note", "doubt"]]
    left_out = left_out_table(tables)
    left_out["settings"] = left_out["trial"].map(settings_text(tables.trials))
    left_out = left_out.loc[:, (left_out != "").any() | left_out.empty]
    percents = ["predicted", "true", "accuracy", "balanced_accuracy", *(name for name in figures if "accuracy" in name)]
    forms = {"trial": "trial", "error": "signed"} | dict.fromkeys(percents, "percent")
    found = {
        "trials": ("Every trial", "Accuracies are in percent. Target accuracy is the mean over the targets.", trials),
        "cells": ("Every estimate", "In percent. The error is the estimate less the truth.", estimates),
        "left_out": ("Trials that a statistic leaves out", "", left_out),
        "evaluations": (
            "On each target",
            "",
            evaluations[["trial", "target", "loss", "accuracy", "balanced_accuracy"]],
        ),
        "norms": ("Gradient and Hessian norms of each subset", "", tables.norms.drop(columns="model")),
        "curves": ("Loss curve", "", tables.curves),
    }
    return {name: Listing(*parts, forms) for name, parts in found.items()}
