"""The report, tables and figures as files."""

from collections.abc import Iterator
from pathlib import Path

import vl_convert

from oodcast.harness.report.figures import figures
from oodcast.harness.report.page import render_page
from oodcast.harness.report.text import as_csv, as_latex, as_markdown
from oodcast.harness.report.views import VIEWS
from oodcast.harness.store.files import write_bytes
from oodcast.harness.store.results import Results

CSV_TABLES = ("trials", "evaluations", "alignment", "estimates", "leaderboard", "targets", "selection")
CSV_IF_ANY = ("severity", "final", "signal", "shift")


def report_files(tables: Results, *, pdf: bool) -> Iterator[tuple[str, bytes]]:
    for name in (*CSV_TABLES, *(name for name in CSV_IF_ANY if len(tables[name]))):
        yield f"tables/{name}.csv", as_csv(tables[name])
    for name, make in VIEWS.items():
        if (view := make(tables)).rows:
            yield f"tables/{name}.md", as_markdown(view).encode()
            yield f"tables/{name}.tex", as_latex(view).encode()
    yield "report.html", render_page(tables).encode()
    for figure in figures(tables) if pdf else []:
        yield f"figures/{figure.name}.pdf", vl_convert.vegalite_to_pdf(figure.spec, allowed_base_urls=[])


def write_report(folder: Path, tables: Results, *, pdf: bool) -> None:
    """Figures that are there are drawn again, and a table that is now empty goes, so that none is out of date."""
    stale = {folder / "tables" / f"{name}.{kind}" for name in VIEWS for kind in ("md", "tex")}
    stale |= {folder / "tables" / f"{name}.csv" for name in CSV_IF_ANY}
    for name, content in report_files(tables, pdf=pdf or (folder / "figures").exists()):
        write_bytes(folder / name, content)
        stale.discard(folder / name)
    for file in stale:
        file.unlink(missing_ok=True)
