"""A paper's own figures, beside those that a run measured."""

from typing import Any

import pandas as pd

from oodcast.harness.reduce.correlations import STATISTICS
from oodcast.harness.spec.published import figures_in
from oodcast.harness.store.results import Results

KEYS = ["measure", "name", "target"]
IN_PERCENT = ("accuracy", "mae", "balanced_accuracy")


def published_figures(published: dict[str, Any]) -> pd.DataFrame:
    rows = pd.DataFrame(figures_in(published), columns=["source", *KEYS, "paper"]).astype({"paper": float})
    return rows.assign(paper=rows["paper"].where(~rows["measure"].isin(IN_PERCENT), rows["paper"] / 100))


def with_measured(tables: Results) -> pd.DataFrame:
    """A figure that the run has not measured stays empty."""
    published = tables.published.drop(columns="measured", errors="ignore")
    if not len(published):
        return published.assign(measured=published["paper"])
    aligned = pd.concat([tables.alignment, tables.severity])
    accuracies = tables.evaluations.groupby(["model", "target"], as_index=False)["accuracy"].mean()
    places = {
        "accuracy": (accuracies, "model"),
        "mae": (tables.targets, "estimator"),
        "balanced_accuracy": (tables.final, "model"),
        **dict.fromkeys(STATISTICS, (aligned, "model")),
    }
    measured = {
        (measure, name, target): value
        for measure, (frame, names) in places.items()
        for name, target, value in frame[[names, "target", measure]].itertuples(index=False)
    }
    values = [measured.get(tuple(key)) for key in published[KEYS].itertuples(index=False)]
    return published.assign(measured=pd.Series(values, index=published.index, dtype=float))
