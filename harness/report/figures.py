"""Every figure of the report."""

from oodcast.harness.report.charts import Figure
from oodcast.harness.report.estimator_figures import errors, estimates, leaderboard, scores
from oodcast.harness.report.selection_figures import heat_maps, losses, severity, signal
from oodcast.harness.store.results import Results


def figures(tables: Results) -> list[Figure]:
    made = [] if tables.benchmark else [losses(tables), *heat_maps(tables), severity(tables), signal(tables)]
    made += [leaderboard(tables), errors(tables), estimates(tables), *scores(tables)]
    return [figure for figure in made if len(figure.rows)]
