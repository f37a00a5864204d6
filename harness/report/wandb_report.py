"""The W&B Report: the page's answers, live scatters over the trials' runs, the tables and the figures."""

import wandb
import wandb_workspaces.reports.v2 as reports

from oodcast.harness.report.answers import answers
from oodcast.harness.report.figures import figures
from oodcast.harness.report.text import as_markdown, markdown_text
from oodcast.harness.report.views import VIEWS
from oodcast.harness.report.wandb_runs import Publisher
from oodcast.harness.store.results import Results

MOST_TARGETS = 8


def save_report(publisher: Publisher, tables: Results, identity: str) -> tuple[str, str]:
    """Update the report of that id, or make one if it is empty. Gives the id and the address."""
    place = {"entity": publisher.entity or wandb.Api().default_entity, "project": publisher.project}

    def runs(kind: str) -> list[reports.Runset]:
        return [
            reports.Runset(
                **place, name=kind, filters=f"Metric('Group') == '{publisher.group}' and Metric('JobType') == '{kind}'"
            )
        ]

    loss = reports.SummaryMetric("train_loss")
    scatters = [
        reports.ScatterPlot(title=target, x=loss, y=reports.SummaryMetric(f"loss/{target}"), log_x=True, log_y=True)
        for target in tables.alignment["target"].unique()[:MOST_TARGETS]
    ]
    blocks = []
    for answer in answers(tables):
        blocks += [
            reports.H2(answer.question),
            reports.MarkdownBlock("\n\n".join(map(markdown_text, answer.paragraphs))),
        ]
    if scatters:
        blocks += [
            reports.H2("Training loss against target loss"),
            reports.PanelGrid(runsets=runs("trial"), panels=scatters),
        ]
    for view in (make(tables) for make in VIEWS.values()):
        blocks += [reports.H2(view.title), reports.MarkdownBlock(as_markdown(view))] if view.rows else []
    drawn = [reports.MediaBrowser(media_keys=[f"figures/{figure.name}"]) for figure in figures(tables)]
    report = reports.Report(
        **place, title=tables.name, blocks=[*blocks, reports.PanelGrid(runsets=runs("sweep"), panels=drawn)]
    )
    report.id = identity
    report.save()
    return report.id, report.url
