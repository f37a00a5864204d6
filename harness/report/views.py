"""Every table of the report, by the name of its files."""

from oodcast.harness.report import estimator_views, selection_views
from oodcast.harness.report.published_view import published_view

VIEWS = {
    "comparison": selection_views.comparison_view,
    "alignment": selection_views.alignment_view,
    "intervals": selection_views.intervals_view,
    "severity": selection_views.severity_view,
    "selection": selection_views.selection_view,
    "final": selection_views.final_view,
    "signal": selection_views.signal_view,
    "shift": selection_views.shift_view,
    "leaderboard": estimator_views.leaderboard_view,
    "details": estimator_views.detail_view,
    "targets": estimator_views.target_view,
    "unlabelled": estimator_views.unlabelled_view,
    "published": published_view,
}
MAIN_VIEWS = ("comparison", "alignment", "final", "leaderboard", "unlabelled", "published")
