"""The report, tables and figures as files."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import vl_convert

from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.reduce.left_out import left_out_table
from oodcast.harness.reduce.run import Reduced, read_run
from oodcast.harness.report.figures import figures
from oodcast.harness.report.page import render_page
from oodcast.harness.report.paper_views import bibliography
from oodcast.harness.report.text import as_csv, as_latex, as_markdown
from oodcast.harness.report.view import CHECKPOINT, file_names
from oodcast.harness.report.views import VIEWS
from oodcast.harness.store import hdf5
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.results import Results, load_results, read_frames, save_results
from oodcast.harness.store.run import Run
from oodcast.harness.store.written import WrittenFiles

CSV_TABLES = ("trials", "evaluations", "alignment", "estimates", "leaderboard", "targets", "selection")
CSV_IF_ANY = (
    *("severity", "final", "signal", "shift", "warnings", "norms", "epoch_norms", "published", "comparison"),
    *("breakdown", "differences"),
)
DRAWING_SECONDS = 120
WRITING_SECONDS = 2
ENDINGS = {".html": b"</script>\n</body>\n</html>", ".pdf": b"%%EOF"}


def _view_files(tables: Results) -> Iterator[tuple[str, bytes]]:
    for name, make in VIEWS.items():
        if (view := make(tables)).rows:
            yield f"tables/{name}.md", as_markdown(view).encode()
            yield f"tables/{name}.tex", as_latex(view).encode()


def _csv_files(tables: Results) -> Iterator[tuple[str, bytes]]:
    tables = tables.replaced(left_out=left_out_table(tables))
    for name in (*CSV_TABLES, *(name for name in (*CSV_IF_ANY, "left_out") if len(tables[name]))):
        frame = tables[name].assign(benchmark=tables.benchmark) if tables.benchmark else tables[name]
        column = next((each for each in ("trial", "picked") if each in frame), None)
        if CHECKPOINT in tables.trials and column and name != "trials":
            files = file_names(tables.trials.set_index("trial")[CHECKPOINT])
            frame = frame.assign(checkpoint=frame[column].map(files))
        yield f"tables/{name}.csv", as_csv(frame)


def report_files(tables: Results, *, pdf: bool, in_run: bool = False) -> Iterator[tuple[str, bytes]]:
    """`in_run` says that the files go to the run's own folder, beside its trials."""
    yield from _csv_files(tables)
    yield from _view_files(tables)
    if references := bibliography(tables):
        yield "tables/references.bib", references.encode()
    yield "report.html", render_page(tables, in_run=in_run).encode()
    for figure in figures(tables) if pdf else []:
        for page, spec in enumerate(figure.on_paper(), 1):
            name = figure.name if page == 1 else f"{figure.name}-page{page}"
            yield f"figures/{name}.pdf", vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[])


def check_results_folder(out: Run) -> None:
    """Refuse a folder in which tables that belong to no run would replace something else."""
    if out.plan_file.exists():
        raise BadInput(f"--out: {out.path} is a run folder, whose own tables would be lost")
    if out.holds_results_alone:
        with as_bad_input("--out"):
            load_results(out.path)  # Only results of our own may be replaced.
    else:
        out.check_usable()


def write_report(folder: Path, tables: Results, read: dict[str, pd.DataFrame], *, pdf: bool) -> Path:
    """Write `results.h5` and all that follows from it, and give the page's path.

    Figures that are there are drawn again, and a table that is now empty goes, so that none is out of date.
    """
    written = WrittenFiles(folder)
    if not written.record.exists():
        written.note(_files_of_format_1(Run(folder), tables))
    try:
        with suppress(FileNotFoundError), hdf5.read(Run(folder).results):
            pass
    except Damaged as damage:
        damage.set_aside()
        print(
            f"Warning: {damage.path} is not as oodcast wrote it, and is kept with .damaged after its name",
            file=sys.stderr,
        )
    save_results(Run(folder).results, tables, read)
    pdf = pdf or any(name.startswith("figures/") and (folder / name).exists() for name in written.names())
    files = report_files(tables, pdf=pdf, in_run=Run(folder).plan_file.exists())
    names = {name: written.write(name, content) for name, content in files}
    for name in written.names() - set(names.values()):
        if written.is_ours(name):
            (folder / name).unlink(missing_ok=True)
    for name, instead in names.items():
        if instead != name:
            print(f"Warning: {folder / name} is not as oodcast wrote it, and stays. See {instead}", file=sys.stderr)
    return folder / names["report.html"]


def _files_of_format_1(run: Run, current: Results) -> list[tuple[str, bytes]]:
    """Format 1 kept no record of the files that it wrote. An unedited table is the one that its `results.h5` gives.

    A page or a figure depends on the versions of libraries. It counts as unedited if it is as old as the tables, and
    so does a table if `results.h5` is gone, or if it is in Markdown or LaTeX and is laid out otherwise today.
    """
    try:
        tables = load_results(run.results)
        with hdf5.read(run.results) as file:
            expected = {f"tables/{name}.csv": as_csv(frame) for name, frame in read_frames(file["tables"]).items()}
        expected |= _view_files(tables)
    except BadInput, Damaged:
        tables, expected = current, {}
    csv_files = [f"tables/{name}.csv" for name in (*CSV_TABLES, *CSV_IF_ANY) if name in CSV_TABLES or len(tables[name])]
    names = [
        *csv_files,
        *dict(_view_files(tables)),
        "report.html",
        *(f"figures/{each.name}.pdf" for each in figures(tables)),
    ]
    times = {name: (run.path / name).stat().st_mtime for name in names if (run.path / name).is_file()}
    first = min((times[name] for name in csv_files if name in times), default=0)
    ours = []
    for name, time in times.items():
        content = (run.path / name).read_bytes()
        if name in expected:
            relaid = name not in csv_files and time <= first + WRITING_SECONDS
            unedited = relaid or content == expected[name]
        else:
            unedited = time <= first + DRAWING_SECONDS and content.endswith(ENDINGS.get(Path(name).suffix, b"\n"))
        if unedited:
            ours.append((name, content))
    return ours


def reduce_run(run: Run, *, pdf: bool = False) -> tuple[Reduced, Path]:
    try:
        reduced = read_run(run)
    except Damaged as damage:  # The damage is in a file's arrays. `collect` reads its tables alone.
        damage.set_aside()
        raise
    for each in reduced.damaged:
        each.set_aside()
    return reduced, write_report(run.path, reduced.tables, reduced.read, pdf=pdf)
