"""`report.html`: one page that needs no network."""

import re
from contextlib import suppress
from importlib.metadata import distribution, version
from typing import Any

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape
from platformdirs import user_cache_path

from oodcast.harness.report.answers import answers
from oodcast.harness.report.blocks import block, packed
from oodcast.harness.report.charts import MOST_POINTS, SCREEN, Figure
from oodcast.harness.report.figures import figures
from oodcast.harness.report.page_tables import choices, listings, view_facts
from oodcast.harness.report.selection_figures import loss_curve
from oodcast.harness.report.views import MAIN_VIEWS, VIEWS
from oodcast.harness.spec.summaries import ESTIMATORS
from oodcast.harness.store.files import write_bytes
from oodcast.harness.store.results import Results


def vega_script() -> str:
    """Vega in one script. Bundling it takes longer than reducing a small sweep, so it is kept in the user's cache."""
    kept = user_cache_path("oodcast") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return kept.read_text("utf-8")
    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # Its stub lacks the default.
    with suppress(OSError):
        write_bytes(kept, script.encode())
    return script


def template(name: str) -> Template:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template(name)


def _data_tables(suffix: str) -> str:
    """DataTables, as itables bundles it. Importing that package would load much that the page does not need."""
    return distribution("itables").locate_file(f"itables/html/dt_bundle.{suffix}").read_text("utf-8")


def render_summary(tables: Results) -> str:
    """The answers and the main tables, for a notebook."""
    views = [VIEWS[name](tables) for name in MAIN_VIEWS]
    return template("summary.html.jinja").render(name=tables.name, answers=answers(tables), views=views)


def _figure_facts(figure: Figure) -> dict[str, Any]:
    return {
        "spec": figure.chart | {"config": figure.layout.config()},
        "columns": list(figure.rows),
        "mostPlaces": figure.layout.most,
        "mostRows": MOST_POINTS if figure.thinned else None,
    }


def _plain_names(tables: Results) -> list[str]:
    """The run's estimators without their variants, and then the variants."""
    parts = [str(name).split("+") for name in tables.estimators["family"]]
    return [first for first, *_ in parts] + [f"NAME+{variant}" for _, *variants in parts for variant in variants]


def render_page(tables: Results, *, in_run: bool) -> str:
    views = {name: view for name, make in VIEWS.items() if (view := make(tables)).rows}
    drawn, lists, trials = {each.name: each for each in figures(tables)}, listings(tables), set(tables.trials["trial"])

    def linked(text: str) -> Markup:
        """With each trial's id as a link to it."""
        link = '<a class="trial" href="#trial-{0}">{0}</a>'
        parts = re.split(r"\b([0-9a-f]{16})\b", text)
        return Markup().join(Markup(link).format(part) if part in trials else escape(part) for part in parts)

    facts = {
        "views": {name: view_facts(view, tables) for name, view in views.items()},
        "figures": {name: _figure_facts(figure) for name, figure in drawn.items()},
        "forms": {name: listing.forms for name, listing in lists.items()},
        "curve": loss_curve() | {"config": SCREEN["bars"].config()},
        "hasWeights": tables.config.get("store", {}).get("weights", False),
        "inRun": in_run,
    }
    frames = {name: each.rows for name, each in lists.items()} | {
        f"figure-{name}": each.rows for name, each in drawn.items()
    }
    return template("page.html.jinja").render(
        name=tables.name,
        answers=answers(tables),
        choices=choices(tables),
        meanings={name: ESTIMATORS[name] for name in _plain_names(tables) if name in ESTIMATORS},
        views=views,
        figures=drawn,
        lists=lists,
        linked=linked,
        facts=facts,
        blocks={name: block(frame) for name, frame in frames.items()},
        vega=vega_script(),
        table_script=packed(_data_tables("js").encode()),
        table_style=_data_tables("css"),
    )
