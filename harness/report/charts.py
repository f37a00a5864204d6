"""What the figures share. They are Vega-Lite, and users' names enter them only as data."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

type Spec = dict[str, Any]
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


def spec_of(frame: pd.DataFrame, **parts: Any) -> Spec:
    values = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return {
        "data": {"values": values},
        "config": STYLE,
        **parts,
    }


def axis(field: str, title: str, form: str | None = None, **scale: Any) -> Spec:
    ticks = {"tickCount": 4, "labelSeparation": 6} | ({"format": form} if form else {})
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": scale or {"zero": False},
        "axis": ticks,
    }


def names(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "nominal", "sort": None, **more}


def tips(*fields: str, **formats: str) -> list[Spec]:
    return [{"field": name} for name in fields] + [{"field": name, "format": form} for name, form in formats.items()]


def thinned(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Few enough points for a page to stay quick, and a sentence on what was left out."""
    targets, note = frame["target"].unique(), ""
    if len(targets) > MOST_TARGETS:
        frame = frame[frame["target"].isin(targets[:MOST_TARGETS])]
        note = f" The first {MOST_TARGETS} of {len(targets)} targets are drawn."
    if len(frame) > MOST_POINTS:
        note += f" A random {MOST_POINTS:,} of {len(frame):,} points are drawn; the tables use all."
        frame = frame.sample(MOST_POINTS, random_state=0).sort_index()
    return frame, note
