"""`report.html`: one page that needs no network."""

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from oodcast.harness.report.figures import figures
from oodcast.harness.report.views import alignment_view, counts_line, leaderboard_view, percent, target_view
from oodcast.harness.store.results import Results


def findings(tables: Results) -> list[str]:
    found = []
    ranked = tables.leaderboard.dropna(subset="rank")
    if len(ranked):
        best = ranked.iloc[0]
        found.append(
            f"Of the estimators, {best.estimator} has the lowest error: {percent(best.mae)} points on average."
        )
    for model, rows in tables.alignment.dropna(subset=["regret", "spearman"]).groupby("model", sort=False):
        found.append(
            f"For {model}, the trial of lowest training loss is {percent(rows['regret'].mean())} points below the best "
            f"on average over the targets, and {percent(rows['regret'].max())} at worst."
        )
    return found


def render_page(name: str, tables: Results) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("page.html.jinja").render(
        name=name,
        counts=counts_line(tables),
        findings=findings(tables),
        failures=tables.trials.loc[tables.trials["error"] != "", "error"].value_counts().head(10).items(),
        alignment=alignment_view(tables),
        leaderboard=leaderboard_view(tables),
        by_target=target_view(tables),
        figures={figure.name: figure for figure in figures(tables)},
        vega=vl_convert.javascript_bundle(),  # type: ignore[call-arg]  # its stub lacks the default
    )
