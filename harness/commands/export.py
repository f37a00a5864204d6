"""`oodcast export`."""

import tempfile
import zipfile
from argparse import Namespace
from pathlib import Path

from rich.filesize import decimal

from oodcast.harness.commands.reduce import tables_of
from oodcast.harness.errors import BadInput
from oodcast.harness.report.anonymous import anonymised
from oodcast.harness.report.files import report_files
from oodcast.harness.store.files import replacing
from oodcast.harness.store.results import save_results
from oodcast.harness.store.written import RECORD, entry

README = """Results of an oodcast sweep. Open report.html.

results.h5 holds every trial's figures and the sweep's settings. To make the tables, the figures and the report
again from it alone, run `oodcast reduce . --pdf` in this folder.
"""


def main(arguments: Namespace) -> int:
    archive = arguments.out or arguments.folder / "export.zip"
    if archive.suffix != ".zip":
        raise BadInput(f"--out: {archive} must end in .zip")
    if archive.exists() and not _is_export(archive):
        raise BadInput(f"{archive} exists and is not an export of oodcast's: give --out another name")
    tables = tables_of(arguments.folder)
    tables = anonymised(tables) if arguments.anonymous else tables
    with tempfile.TemporaryDirectory() as scratch, replacing(archive) as file, zipfile.ZipFile(file, "w") as packed:
        save_results(results := Path(scratch, "results.h5"), tables, {})
        files = dict(report_files(tables, pdf=True))
        files[RECORD] = "".join(entry(name, content) for name, content in files.items()).encode()
        for name, content in ({"README.txt": README.encode(), results.name: results.read_bytes()} | files).items():
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    print(f"{archive} ({decimal(archive.stat().st_size)})")
    return 0


def _is_export(archive: Path) -> bool:
    """Whether the zip holds what `export` writes, and nothing that was added since."""
    if not zipfile.is_zipfile(archive):
        return False
    with zipfile.ZipFile(archive) as packed:
        # `export` gives its members no date, which is stored as 1980.
        undated = all(member.date_time[0] == 1980 for member in packed.infolist())
        return undated and "README.txt" in packed.namelist() and packed.read("README.txt") == README.encode()
