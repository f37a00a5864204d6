"""Every figure of the report."""

from oodcast.harness.report.charts import Figure
from oodcast.harness.report.estimator_figures import errors, estimates, leaderboard, scores
from oodcast.harness.report.selection_figures import heat_maps, losses, severity, signal
from oodcast.harness.report.view import is_trained_here
from oodcast.harness.store.results import Results


def figures(tables: Results) -> list[Figure]:
    made = []
    if is_trained_here(tables) and not tables.benchmark:
        made += [losses(tables), *heat_maps(tables), severity(tables)]
    made += [signal(tables), leaderboard(tables), errors(tables), estimates(tables), *scores(tables)]
    return [figure for figure in made if len(figure.rows)]
