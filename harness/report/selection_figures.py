"""The figures on whether training loss can pick the model."""

import numpy as np
import pandas as pd

from oodcast.harness.reduce.alignment import ALL_CORRUPTIONS
from oodcast.harness.report.charts import (
    Figure,
    Spec,
    axis,
    colours,
    log_axis,
    names,
    oddest_first,
    placed,
    places,
    tips,
)
from oodcast.harness.report.view import settings_text
from oodcast.harness.store.results import Results

GRID = {"train.lr": "lr", "train.weight_decay": "decay"}
MOST_LEVELS = 20
LEAST_LOSS = 1e-9
"""A log scale cannot show a loss of exactly 0."""


def losses(tables: Results) -> Figure:
    """Each model has its own panel and scales, since the losses of two forms of a net lie far apart."""
    cells = tables.evaluations.dropna(subset="loss").reset_index(drop=True)
    decided = tables.alignment.assign(trial=tables.alignment["decided_by"].astype(str).str.split()).explode("trial")
    keys = ["trial", "target"]
    cells = cells[[*keys, "model", "accuracy"]].assign(
        train_loss=cells["train_loss"].clip(LEAST_LOSS),
        loss=cells["loss"].clip(LEAST_LOSS),
        settings=cells["trial"].map(settings_text(tables.trials)),
        marked=pd.MultiIndex.from_frame(cells[keys]).isin(pd.MultiIndex.from_frame(decided[keys])),
        panel=cells["model"].astype(str) + "\n" + cells["target"].astype(str),
        place=places(cells["target"]) * len(cells) + places(cells["model"]),
    )
    cells["place"] = cells["place"].rank(method="dense")
    logs = np.log(cells["loss"].astype(float))
    oddness = (logs - logs.groupby(cells["place"]).transform("median")).abs().mask(cells["marked"], np.inf)
    position = {"x": log_axis("train_loss", "training loss"), "y": log_axis("loss", "target loss")}
    tooltip = tips("trial", "model", "target", "settings", train_loss=".4~g", loss=".4~g", accuracy=".1%")
    points = {"mark": "point", "encoding": position | colours(cells["model"], legend=None) | {"tooltip": tooltip}}
    ring = {"type": "point", "filled": False, "color": "#c00", "style": "ring"}
    rings = {"transform": [{"filter": "datum.marked"}], "mark": ring, "encoding": position | {"tooltip": tooltip}}
    caption = "A point is a trial that did not diverge. Where the points rise, training loss can pick the net."
    return Figure(
        name="losses",
        title="Training loss against target loss",
        caption=caption + " A red ring marks a trial that decides its panel's Pearson." * bool(cells["marked"].any()),
        rows=oddest_first(cells, oddness),
        chart={
            "facet": placed("panel", header={"labelExpr": "split(datum.value, '\\n')"}),
            "resolve": {"scale": {"x": "independent", "y": "independent"}},
            "spec": {"layer": [points, rings]},
        },
        main=True,
        thinned=True,
    )


def heat_maps(tables: Results) -> list[Figure]:
    """Only for a grid: a random search has too many levels."""
    trials = tables.trials[tables.trials["parent"] == ""]
    if not all(key in trials and 1 < trials[key].nunique() <= MOST_LEVELS for key in GRID):
        return []
    trials = trials.rename(columns=GRID)[["trial", "model", "lr", "decay", "train_loss"]]
    on_targets = trials.merge(tables.evaluations[["trial", "target", "loss", "accuracy"]], on="trial")
    return [
        _heat_map(trials, "train_loss", "Training loss"),
        _heat_map(on_targets, "loss", "Target loss"),
        _heat_map(on_targets, "accuracy", "Target accuracy"),
    ]


def _heat_map(rows: pd.DataFrame, field: str, title: str) -> Figure:
    keys = [key for key in ("model", "target", "lr", "decay") if key in rows]
    cells = rows.dropna(subset=field).groupby(keys, sort=False, as_index=False)[field].mean()
    scale: Spec = {"scheme": "viridis"}
    form, caption = ".1%", "Brighter is better, on one scale for all panels. An empty cell has no result."
    if field != "accuracy":
        cells[field], form = cells[field].clip(LEAST_LOSS), ".3~g"
        scale |= {"reverse": True, "type": "log"}
        if cells[field].max() > 10 * (high := float(cells[field].quantile(0.9))):
            scale |= {"domainMax": high, "clamp": True}
            caption += f" Losses above {high:.3g} have the darkest colour."
    value = {"field": field, "aggregate": "mean", "type": "quantitative"}
    steps = {"type": "ordinal", "axis": {"format": ".2~g", "labelOverlap": "greedy"}}
    encoding = {
        "x": steps | {"field": "lr", "title": "learning rate"},
        "y": steps | {"field": "decay", "title": "weight decay"},
        "color": value | {"scale": scale, "legend": {"format": form, "tickCount": 3, "labelOverlap": "greedy"}},
        "tooltip": [*tips("lr", "decay"), value | {"format": form}],
    }
    return Figure(
        name=f"grid-{field}",
        title=f"{title} by learning rate and weight decay",
        caption=f"{caption} A cell is the mean over all else that differs.",
        rows=cells.assign(place=places(cells["model"])),
        chart={"facet": placed("model"), "spec": {"mark": "rect", "encoding": encoding}},
    )


def severity(tables: Results) -> Figure:
    rows = tables.severity[tables.severity["target"] != ALL_CORRUPTIONS].dropna(subset="spearman")
    rows = rows[["model", "spearman", "spearman_low", "spearman_high"]].assign(
        severity=rows["target"].astype(str).str.removeprefix("severity "), place=places(rows["model"])
    )
    y = axis("spearman", "Spearman")
    band = {"y": y | {"field": "spearman_low"}, "y2": {"field": "spearman_high"}}
    layers = [
        {"mark": {"type": "area", "opacity": 0.15}, "encoding": band},
        {"mark": {"type": "line", "point": True}, "encoding": {"y": y, "tooltip": tips("model", spearman=".2f")}},
    ]
    shared = {"x": names("severity", axis={"labelAngle": 0})}
    return Figure(
        name="severity",
        title="Alignment as corruption grows",
        caption="The bands are 95% bootstrap intervals.",
        rows=rows,
        chart={"facet": placed("model"), "spec": {"encoding": shared, "layer": layers}},
    )


def signal(tables: Results) -> Figure:
    rows = tables.signal.melt(["model", "trial", "stage", "block"], var_name="kind", value_name="size")
    rows = rows[rows["size"] > 0].assign(panel=lambda each: each["kind"].astype(str) + ", " + each["stage"].astype(str))
    encoding = {
        "x": axis("block", "block", "d", nice=False),
        "y": log_axis("size", ""),
        "color": names("model"),
        "tooltip": tips("model", "trial", "block", size=".3~g"),
    }
    return Figure(
        name="signal",
        title="Signal propagation",
        caption="The channels' mean variance, and the mean absolute covariance of two channels. "
        "Initial is on Gaussian noise, and trained is on training images.",
        rows=rows.assign(place=places(rows["panel"])),
        chart={
            "facet": placed("panel"),
            "resolve": {"scale": {"y": "independent"}},
            "spec": {"mark": {"type": "line", "point": True}, "encoding": encoding},
        },
    )


def loss_curve() -> Spec:
    """Of one trial. The page gives it its rows."""
    encoding = {"x": axis("epoch", "epoch", "d", nice=False), "y": log_axis("loss", "running loss")}
    return {"mark": {"type": "line", "point": True}, "encoding": encoding | {"tooltip": tips("epoch", loss=".4~g")}}
