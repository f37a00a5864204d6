"""What the figures share. They are Vega-Lite, and users' names enter them only as data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

type Spec = dict[str, Any]
MOST_POINTS = 4000
MOST_PANELS = 48
MOST_COLOURS = 10
PLACE = "place"
"""The column that orders a figure's panels or bars."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Sizes are in pixels, which a PDF takes for points."""

    width: int
    """Of a panel, or of the plot if there is only one."""
    height: int
    font: int
    columns: int = 1
    legend_columns: int = 1
    label_width: int
    most: int = MOST_PANELS
    """Panels or bars on one page."""

    def config(self) -> Spec:
        fonts = {"labelFontSize": self.font, "titleFontSize": self.font}
        lines = {"gridColor": "#eee", "domainColor": "#999", "tickColor": "#999", "titleFontWeight": "normal"}
        sizes = {"continuousWidth": self.width, "discreteWidth": self.width, "continuousHeight": self.height}
        legend = {"orient": "top", "title": None, "columns": self.legend_columns, "symbolLimit": 0}
        rows = self.height if self.columns > 1 else {"step": round(1.5 * self.font)}
        return {
            "font": "Helvetica, Arial, sans-serif",
            "view": {"stroke": None, **sizes, "discreteHeight": rows},
            "facet": {"columns": self.columns, "spacing": self.font},
            "axis": fonts | lines | {"labelLimit": self.label_width},
            "header": fonts | {"labelFontWeight": "bold", "title": None, "labelLimit": self.width, "labelPadding": 4},
            "legend": fonts | legend | {"labelLimit": self.label_width, "gradientLength": self.width},
            "style": {"ring": {"size": 1.4 * self.font**2, "strokeWidth": self.font / 8}},
            "circle": {"size": self.font**2 / 4},
            "point": {"size": self.font**2 / 2, "filled": True},
        }


SCREEN = {
    "panels": Layout(width=170, height=150, font=11, columns=4, legend_columns=4, label_width=170),
    "bars": Layout(width=480, height=220, font=12, legend_columns=3, label_width=220, most=500),
}
PAPER = {
    "column": Layout(width=76, height=62, font=7, columns=2, legend_columns=2, label_width=72, most=8),
    "panels": Layout(width=80, height=70, font=7, columns=4, legend_columns=4, label_width=90, most=16),
    "bars": Layout(width=126, height=110, font=7, legend_columns=1, label_width=90, most=48),
}
"""`column` and `bars` fit one column of a paper, 3.4 inches, and `panels` its page of 7.2 x 9.5."""


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    title: str
    caption: str
    rows: pd.DataFrame
    """If there are too many to draw, the first are. The page filters by `model`, `target` and `estimator`."""
    chart: Spec
    """It has neither data nor sizes."""
    kind: Literal["panels", "bars"] = "panels"
    main: bool = False
    """Whether its panels go in one column of a paper."""
    thinned: bool = False
    """Whether its rows are points, of which a sample shows as much as all."""

    @property
    def layout(self) -> Layout:
        return SCREEN[self.kind]

    def on_screen(self) -> Spec:
        return next(self._pages(self.layout))

    def on_paper(self) -> Iterator[Spec]:
        """As many pages as its panels or bars fill."""
        return self._pages(PAPER["column" if self.main else self.kind])

    def _pages(self, layout: Layout) -> Iterator[Spec]:
        for _, rows in self.rows.groupby(self.rows[PLACE].rank(method="dense").sub(1) // layout.most):
            yield spec_of(rows[:MOST_POINTS] if self.thinned else rows, **self.chart) | {"config": layout.config()}


def spec_of(frame: pd.DataFrame, **parts: Any) -> Spec:
    values = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return {
        "data": {"values": values},
        "config": SCREEN["bars"].config(),
        **parts,
    }


def axis(field: str, title: str, form: str | None = None, **scale: Any) -> Spec:
    ticks = {"tickCount": 4, "labelSeparation": 6, "labelOverlap": "greedy"} | ({"format": form} if form else {})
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


def log_axis(field: str, title: str) -> Spec:
    """Vega would leave the labels off a range that holds no power of ten."""
    found = axis(field, title, type="log", nice=False, padding=8)
    return found | {"axis": found["axis"] | {"labelExpr": "format(datum.value, '.3~g')", "grid": False}}


def placed(field: str, **more: Any) -> Spec:
    return names(field, sort={"field": PLACE, "op": "min"}, **more)


def places(values: pd.Series) -> Any:
    """In the order in which they first come."""
    return pd.factorize(values)[0]


def colours(values: pd.Series, **more: Any) -> Spec:
    """The encoding of a colour for each value, which stays when the page is filtered. Nothing if there are too many."""
    domain = values.dropna().unique().tolist()
    return {"color": names(str(values.name), scale={"domain": domain}, **more)} if len(domain) <= MOST_COLOURS else {}


def oddest_first(rows: pd.DataFrame, oddness: pd.Series) -> pd.DataFrame:
    """A sample from the top then has the points that a reader would ask about. The others are in a random order."""
    if len(rows) <= MOST_POINTS:
        return rows
    odd = oddness.nlargest(MOST_POINTS // 40).index
    return pd.concat([rows.loc[odd], rows.drop(odd).sample(frac=1, random_state=0)])
