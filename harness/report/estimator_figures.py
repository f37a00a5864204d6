"""The figures on which estimator can be trusted."""

import pandas as pd

from oodcast.harness.reduce.leaderboard import has_several_kinds
from oodcast.harness.reduce.points import META_SET
from oodcast.harness.report.charts import Figure, axis, colours, oddest_first, placed, places, tips
from oodcast.harness.report.estimator_views import label
from oodcast.harness.store.results import Results


def _judged(tables: Results) -> pd.DataFrame:
    """The estimates that have a truth to meet, on the targets as given, in the leaderboard's order of estimators."""
    cells = tables.estimates[tables.estimates["eligible"].astype(bool)].dropna(subset="predicted")
    order = {name: place for place, name in enumerate(tables.leaderboard["estimator"])}
    cells = cells[cells["target"].isin(tables.evaluations["target"].unique()) & cells["estimator"].isin(order)]
    return cells.assign(error=cells["predicted"] - cells["true"], place=cells["estimator"].map(order))


def _colour_column(tables: Results) -> str:
    return "kind" if has_several_kinds(tables) else "target"


def leaderboard(tables: Results) -> Figure:
    board = tables.leaderboard.dropna(subset="rank")
    board = board.assign(label=[label(row) for row in board.itertuples()], place=range(len(board)))
    x = axis("mae", "mean absolute error", "%", zero=True)
    interval = {"x": x | {"field": "mae_low"}, "x2": {"field": "mae_high"}}
    return Figure(
        name="leaderboard",
        title="Leaderboard",
        caption="Mean absolute error, with its 95% interval. Further left is better.",
        rows=board[["estimator", "label", "mae", "mae_low", "mae_high", "place"]],
        chart={
            "encoding": {"y": placed("label", title=None), "tooltip": tips("estimator", mae=".1%")},
            "layer": [
                {"mark": {"type": "rule", "color": "#999"}, "encoding": interval},
                {"mark": {"type": "point", "opacity": 1}, "encoding": {"x": x}},
            ],
        },
        kind="bars",
    )


def errors(tables: Results) -> Figure:
    """Its rows are sums, from which the page also makes the errors on whatever is chosen."""
    cells = _judged(tables).assign(absolute=lambda each: each["error"].abs())
    sums = cells.groupby(["estimator", "place", "model", "target", "kind", "ranked"], sort=False, as_index=False).agg(
        cells=("error", "size"), signed=("error", "sum"), absolute=("absolute", "sum"), worst=("absolute", "max")
    )
    totals = [{"op": "sum", "field": name, "as": name} for name in ("signed", "cells")]
    means = [
        {"aggregate": totals, "groupby": ["estimator", "place", "target", "kind"]},
        {"calculate": "datum.signed / datum.cells", "as": "bias"},
    ]
    points = {
        "x": axis("bias", "estimate less truth", "+%", zero=True, padding=6),
        "y": placed("estimator", title=None),
        "tooltip": tips("estimator", "target", bias="+.1%"),
    }
    zero = {"transform": [{"sample": 1}], "mark": {"type": "rule", "color": "#555"}, "encoding": {"x": {"datum": 0}}}
    return Figure(
        name="errors",
        title="Signed error on each target",
        caption="A point is the mean error on one target. Points right of the line are too hopeful.",
        rows=sums,
        chart={
            "transform": means,
            "layer": [{"mark": "point", "encoding": points | colours(sums[_colour_column(tables)])}, zero],
        },
        kind="bars",
    )


def estimates(tables: Results) -> Figure:
    cells = _judged(tables)[["trial", "model", "target", "kind", "estimator", "true", "predicted", "error", "place"]]
    ends = {"x": {"datum": 0}, "y": {"datum": 0}, "x2": {"datum": 1}, "y2": {"datum": 1}}
    points = {
        "x": axis("true", "true accuracy", "%", domain=[0, 1]),
        "y": axis("predicted", "estimate", "%", domain=[0, 1]),
        "tooltip": tips("trial", "model", "target", true=".1%", predicted=".1%", error="+.1%"),
    } | colours(cells[_colour_column(tables)])
    line = {"transform": [{"sample": 1}], "mark": {"type": "rule", "color": "#aaa"}, "encoding": ends}
    return Figure(
        name="estimates",
        title="Estimated against true accuracy",
        caption="A point is one trial on one target. Points above the line are too hopeful.",
        rows=oddest_first(cells, cells["error"].abs()),
        chart={"facet": placed("estimator"), "spec": {"layer": [line, {"mark": "circle", "encoding": points}]}},
        main=True,
        thinned=True,
    )


def scores(tables: Results) -> list[Figure]:
    made = []
    for index, ((trial, model), points) in enumerate(tables.score_points.groupby(["trial", "model"], sort=False)):
        rows = points[["model", "estimator", "value", "accuracy"]].assign(
            score=(points["estimator"] + ": " + points["column"]).str.removesuffix(": "),
            target=points["set"].where(points["set"] != META_SET),
        )
        axes = {"x": axis("value", "score", ".3~g"), "y": axis("accuracy", "accuracy", "%")}
        tooltip = tips("target", value=".4~g", accuracy=".1%")
        meta = {"mark": {"type": "circle", "color": "#aaa"}, "encoding": axes}
        targets = {
            "mark": {"type": "point", "shape": "diamond", "opacity": 1},
            "encoding": axes | colours(rows["target"]) | {"tooltip": tooltip},
        }
        layers = [
            meta | {"transform": [{"filter": "!datum.target"}]},
            targets | {"transform": [{"filter": "datum.target"}]},
        ]
        figure = Figure(
            name=f"scores-{index + 1}",
            title=f"Scores against accuracy: {model}",
            caption=f"Trial {trial}, the one of lowest training loss. Grey points are meta-sets, and diamonds are "
            "targets. A regression can be right only for a target that lies among the grey points.",
            rows=rows.assign(place=places(rows["score"])),
            chart={"facet": placed("score"), "resolve": {"scale": {"x": "independent"}}, "spec": {"layer": layers}},
        )
        made.append(figure)
    return made
