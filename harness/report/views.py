"""Every table of the report, by the name of its files."""

from dataclasses import replace
from functools import partial

from oodcast.harness.report import estimator_views, paper_views, selection_views
from oodcast.harness.report.published_view import published_view
from oodcast.harness.report.view import View, is_trained_here
from oodcast.harness.store.results import Results

_MAKERS = {
    "comparison": selection_views.comparison_view,
    "alignment": selection_views.alignment_view,
    "intervals": selection_views.intervals_view,
    "severity": selection_views.severity_view,
    "selection": selection_views.selection_view,
    "final": selection_views.final_view,
    "signal": selection_views.signal_view,
    "shift": selection_views.shift_view,
    "leaderboard": estimator_views.leaderboard_view,
    "summary": paper_views.summary_view,
    "differences": paper_views.difference_view,
    "by_kind": paper_views.kind_view,
    "by_model": paper_views.model_view,
    "by_scenario": paper_views.scenario_view,
    "by_part": paper_views.part_view,
    "details": estimator_views.detail_view,
    "targets": estimator_views.target_view,
    "unlabelled": estimator_views.unlabelled_view,
    "published": published_view,
}
MAIN_VIEWS = ("comparison", "alignment", "final", "leaderboard", "by_scenario", "unlabelled", "published")
ABOUT_TRAINING = ("comparison", "alignment", "intervals", "severity")


def _view(name: str, tables: Results) -> View:
    view = _MAKERS[name](tables)
    if name in ABOUT_TRAINING and not is_trained_here(tables):
        return replace(view, rows=[])
    return replace(view, notes=[*view.notes, f"On {tables.benchmark}."]) if tables.benchmark else view


VIEWS = {name: partial(_view, name) for name in _MAKERS}
