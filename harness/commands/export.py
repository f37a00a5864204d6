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

README = """Results of an oodcast sweep. Open report.html.

results.h5 holds every trial's figures and the sweep's settings. To make the tables, the figures and the report
again from it alone, run `oodcast reduce . --pdf` in this folder.
"""


def main(arguments: Namespace) -> int:
    archive = arguments.out or arguments.folder / "export.zip"
    if archive.suffix != ".zip":
        raise BadInput(f"--out: {archive} must end in .zip")
    tables = tables_of(arguments.folder)
    tables = anonymised(tables) if arguments.anonymous else tables
    with tempfile.TemporaryDirectory() as scratch, replacing(archive) as file, zipfile.ZipFile(file, "w") as packed:
        save_results(results := Path(scratch, "results.h5"), tables, {})
        files = [("README.txt", README.encode()), (results.name, results.read_bytes()), *report_files(tables, pdf=True)]
        for name, content in files:
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    print(f"{archive} ({decimal(archive.stat().st_size)})")
    return 0
