"""`report.html`: one page that needs no network."""

from contextlib import suppress
from importlib.metadata import version

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from platformdirs import user_cache_path

from oodcast.harness.reduce.selection import evidence
from oodcast.harness.report.estimator_views import best_on_validation
from oodcast.harness.report.figures import figures
from oodcast.harness.report.view import counts_line, percent, settings_text
from oodcast.harness.report.views import MAIN_VIEWS, VIEWS
from oodcast.harness.store.files import write_bytes
from oodcast.harness.store.results import Results


def findings(tables: Results) -> list[str]:
    found = [f"Warning: {warning}." for warning in tables.warnings["warning"]]
    ranked = tables.leaderboard.dropna(subset="rank")
    if len(ranked):
        best, tied = ranked.iloc[0], list(ranked["estimator"][1:][ranked["tied"][1:]])
        rivals = f" These data cannot tell it from {', '.join(tied)}." if tied else ""
        found.append(
            f"{best.estimator} estimates accuracy best: it is off by {percent(best.mae)} points on average, "
            f"and by {percent(best.worst)} at worst.{rivals}"
        )
    if len(pick := best_on_validation(tables)[:1]) and tables.sets["source"].nunique() <= 1:
        best = pick.iloc[0]
        found.append(
            f"Validation accuracy picks trial {best.trial}, {best.model} with {settings_text(pick)[0]}: "
            f"{percent(best.validation_accuracy)}%."
        )
    models = tables.selection["model"].unique()
    found += filter(None, (evidence(tables.selection, model) for model in models))
    return found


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


def render_summary(tables: Results) -> str:
    """The findings and the main tables, for a notebook."""
    views = [VIEWS[name](tables) for name in MAIN_VIEWS]
    facts = {"name": tables.name, "counts": counts_line(tables), "findings": findings(tables)}
    return template("summary.html.jinja").render(views=views, **facts)


def render_page(tables: Results) -> str:
    return template("page.html.jinja").render(
        name=tables.name,
        counts=counts_line(tables),
        findings=findings(tables),
        failures=tables.trials.loc[tables.trials["error"] != "", "error"].value_counts().head(10).items(),
        **{name: view(tables) for name, view in VIEWS.items()},
        figures={figure.name: figure for figure in figures(tables)},
        vega=vega_script(),
    )
