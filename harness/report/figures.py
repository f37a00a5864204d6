"""The figures, as Vega-Lite. Users' names enter them only as data."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from oodcast.harness.reduce.points import META_SET
from oodcast.harness.report.views import label, settings_text
from oodcast.harness.store.results import Results

Spec = dict[str, Any]
MOST_POINTS = 6000
MOST_TARGETS = 8
PANEL = {"width": 180, "height": 150}
STYLE = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#eee", "domainColor": "#999", "tickColor": "#999", "titleFontWeight": "normal"},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "title": None},
    "legend": {"orient": "top", "title": None, "labelFontSize": 12, "columns": 6},
}


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    spec: Spec


def figures(tables: Results) -> list[Figure]:
    made = [_losses(tables), _leaderboard(tables), _estimates(tables), *_scores(tables)]
    return [figure for figure in made if figure.spec["data"]["values"]]


def _spec(frame: pd.DataFrame, **parts: Any) -> Spec:
    values = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return {
        "data": {"values": values},
        "config": STYLE,
        **parts,
    }


def _axis(field: str, title: str, form: str | None = None, **scale: Any) -> Spec:
    axis = {"tickCount": 4} | ({"format": form} if form else {})
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": scale or {"zero": False},
        "axis": axis,
    }


def _names(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "nominal", "sort": None, **more}


def _tips(*names: str, **formats: str) -> list[Spec]:
    return [{"field": name} for name in names] + [{"field": name, "format": form} for name, form in formats.items()]


def _thinned(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Few enough points for a page to stay quick, and a sentence on what was left out."""
    targets, note = frame["target"].unique(), ""
    if len(targets) > MOST_TARGETS:
        frame = frame[frame["target"].isin(targets[:MOST_TARGETS])]
        note = f" The first {MOST_TARGETS} of {len(targets)} targets are drawn."
    if len(frame) > MOST_POINTS:
        note += f" A random {MOST_POINTS:,} of {len(frame):,} points are drawn; the tables use all."
        frame = frame.sample(MOST_POINTS, random_state=0).sort_index()
    return frame, note


def _losses(tables: Results) -> Figure:
    cells, note = _thinned(tables.evaluations.dropna(subset="loss"))
    settings = settings_text(tables.trials.set_index("trial").loc[cells["trial"]].reset_index())
    # A log scale cannot show a loss of exactly 0.
    cells = cells.assign(
        train_loss=cells["train_loss"].clip(1e-9),
        loss=cells["loss"].clip(1e-9),
        settings=settings,
    )
    spec = _spec(
        cells[["trial", "model", "target", "settings", "train_loss", "loss", "accuracy"]],
        facet=_names("target"),
        columns=4,
        resolve={"scale": {"y": "independent"}},
        spec={
            **PANEL,
            "mark": {"type": "point", "filled": True, "size": 45},
            "encoding": {
                "x": _axis("train_loss", "training loss", "~g", type="log", nice=False, padding=8),
                "y": _axis("loss", "target loss", "~g", type="log", nice=False, padding=8),
                "color": _names("model"),
                "shape": _names("model"),
                "tooltip": _tips("trial", "model", "settings", train_loss=".4~g", loss=".4~g", accuracy=".1%"),
            },
        },
    )
    caption = "A point is a trial that did not diverge. Where the points rise, training loss can pick the model."
    return Figure("losses", "Training loss against target loss", caption + note, spec)


def _leaderboard(tables: Results) -> Figure:
    board = tables.leaderboard.dropna(subset="rank")
    board = board.assign(estimator=[label(row) for row in board.itertuples()])
    x = _axis("mae", "mean absolute error", "%", zero=True)
    spec = _spec(
        board[["estimator", "mae", "mae_low", "mae_high"]],
        width=480,
        encoding={"y": _names("estimator", title=None), "tooltip": _tips("estimator", mae=".1%")},
        layer=[
            {
                "mark": {"type": "rule", "color": "#999"},
                "encoding": {"x": x | {"field": "mae_low"}, "x2": {"field": "mae_high"}},
            },
            {"mark": {"type": "point", "filled": True, "size": 70, "opacity": 1}, "encoding": {"x": x}},
        ],
    )
    return Figure("leaderboard", "Leaderboard", "Mean absolute error, with its 95% interval.", spec)


def _estimates(tables: Results) -> Figure:
    cells, note = _thinned(tables.estimates[tables.estimates["ranked"].astype(bool)])
    ends = {"x": {"datum": 0}, "y": {"datum": 0}, "x2": {"datum": 1}, "y2": {"datum": 1}}
    points = {
        "x": _axis("true", "true accuracy", "%", domain=[0, 1]),
        "y": _axis("predicted", "estimate", "%", domain=[0, 1]),
        "color": _names("target"),
        "tooltip": _tips("trial", "model", "target", true=".1%", predicted=".1%"),
    }
    diagonal = {"transform": [{"sample": 1}], "mark": {"type": "rule", "color": "#aaa"}, "encoding": ends}
    spec = _spec(
        cells[["trial", "model", "target", "estimator", "true", "predicted"]],
        facet=_names("estimator", sort=list(tables.leaderboard["estimator"])),
        columns=4,
        spec={**PANEL, "layer": [{"mark": {"type": "circle", "size": 25}, "encoding": points}, diagonal]},
    )
    return Figure("estimates", "Estimated against true accuracy", "Points above the line are too hopeful." + note, spec)


def _scores(tables: Results) -> list[Figure]:
    made = []
    for index, ((trial, model), points) in enumerate(tables.score_points.groupby(["trial", "model"], sort=False)):
        axes = {"x": _axis("value", "score", ".3~g"), "y": _axis("accuracy", "accuracy", "%")}
        meta = {"mark": {"type": "circle", "color": "#aaa", "size": 18}, "encoding": axes}
        targets = {
            "mark": {"type": "point", "shape": "diamond", "filled": True, "size": 130, "opacity": 1},
            "encoding": axes | {"color": _names("set"), "tooltip": _tips("set", value=".4~g", accuracy=".1%")},
        }
        layers = [
            meta | {"transform": [{"filter": "datum.meta"}]},
            targets | {"transform": [{"filter": "!datum.meta"}]},
        ]
        spec = _spec(
            points[["set", "value", "accuracy"]].assign(
                score=(points["estimator"] + ": " + points["column"]).str.removesuffix(": "),
                meta=points["set"] == META_SET,
            ),
            facet=_names("score"),
            columns=4,
            resolve={"scale": {"x": "independent"}},
            spec={**PANEL, "layer": layers},
        )
        caption = (
            f"Trial {trial}, the one of lowest training loss. Grey points are meta-sets, and diamonds are targets. "
            "A regression can be right only for a target that lies among the grey points."
        )
        made.append(Figure(f"scores-{index + 1}", f"Scores against accuracy: {model}", caption, spec))
    return made
