"""The table that sets a run beside its paper."""

import pandas as pd

from oodcast.harness.reduce.published import IN_PERCENT
from oodcast.harness.report.view import View, number, partial_note
from oodcast.harness.store.results import Results


def _cell(measured: float, paper: float, measure: str) -> str:
    scale, pattern = (100, ".1f") if measure in IN_PERCENT else (1, ".2f")
    return f"{number(scale * measured, pattern, 'none')} ({scale * paper:{pattern}})"


def published_view(tables: Results) -> View:
    frame = tables.published
    frame = frame[frame["target"].isin(frame.dropna(subset="measured")["target"])]
    targets, rows = list(frame["target"].unique()), []
    for (source, measure, name), own in frame.groupby(["source", "measure", "name"], sort=False):
        if own["measured"].notna().any():
            cells = {row.target: _cell(row.measured, row.paper, measure) for row in own.itertuples()}
            mean = _cell(own["measured"].mean(skipna=False), own["paper"].mean(), measure)
            rows.append([source, measure, name, *(cells.get(target, "") for target in targets), mean])
    notes = ["The paper's figure is in brackets. Accuracies and errors are in percent."]
    header = ["paper's", "measure", "of", *targets, "mean"]
    shown: pd.DataFrame = tables.evaluations[tables.evaluations["target"].isin(targets)]
    return View("Beside the paper", header, rows, notes + partial_note(shown), labels=3)
