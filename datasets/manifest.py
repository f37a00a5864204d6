"""Tables that list image files, as spreadsheets and scripts save them."""

import csv
import io
import unicodedata
from pathlib import Path

from charset_normalizer import from_bytes

from oodcast.datasets.listing import Listing, clean_name, exists
from oodcast.datasets.trees import are_splits

SUFFIXES = (".csv", ".tsv", ".txt")
COLUMNS = {
    "path": ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
    "label": ("label", "class"),
    "domain": ("domain",),
}
SPLIT_COLUMNS = ("split", "subset", "partition", "is_valid", "is_train", "is_test")
type Rows = dict[int, list[str]]
"""The cells of each row, by its line number."""


def _text(file: Path) -> str:
    content = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if content is None:
        raise ValueError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(content).lstrip("\ufeff")


def read_table(file: Path) -> tuple[list[str], Rows]:
    """The header and the rows of a table that is separated by commas, semicolons or tabs."""
    if not (text := _text(file)).strip():
        raise ValueError(f"{file} lists no images")
    delimiter = max(",;\t", key=text.lstrip()[:500].splitlines()[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    filled = (
        [cell.strip() for cell in row] for row in reader if "".join(row).strip() and not row[0].startswith("sep=")
    )
    header = [name.lower() for name in next(filled, [])]
    rows = {}
    for row in filled:
        rows[reader.line_num] = row + [""] * (len(header) - len(row))
    return header, rows


def column_places(file: Path, header: list[str], labelled: bool) -> dict[str, int]:
    places: dict[str, int] = {}
    for column, names in COLUMNS.items():
        matches = [place for place, name in enumerate(header) if name in names and (labelled or column != "label")]
        if len(matches) > 1:
            raise ValueError(
                f"{file} has two columns that could be the {column}: {header[matches[0]]} and {header[matches[1]]}"
            )
        if matches:
            places[column] = matches[0]
    others = [name for place, name in enumerate(header) if place not in places.values()]
    if "path" not in places or (labelled and "label" not in places and set(others) - {"", *SPLIT_COLUMNS}):
        raise ValueError(
            f"{file} needs a header with path, and with label unless it has no other column; it has {header}"
        )
    return places


def _rows_of_split(file: Path, header: list[str], rows: Rows, split: str | None) -> Rows:
    """A column divides the table if its name or its values say so."""
    for place, name in enumerate(header):
        values = {row[place] for row in rows.values()}
        if name in SPLIT_COLUMNS or (
            name not in (*COLUMNS["path"], *COLUMNS["label"], "domain") and are_splits(values)
        ):
            chosen = {line: row for line, row in rows.items() if row[place].casefold() == (split or "").casefold()}
            if split and chosen:
                return chosen
            if split or len(values) > 1:
                options = " or ".join(f"{file}/{value}" for value in sorted(filter(None, values))[:6])
                raise ValueError(f"the column {name} divides {file} into splits. Name one: {options}")
    if split:
        raise ValueError(f"{file} has no column named split, from which to take {split}")
    return rows


def read_manifest(file: Path, *, split: str | None = None, labelled: bool = True) -> dict[str, Listing]:
    """By domain. Paths are relative to the file."""
    header, rows = read_table(file)
    places = column_places(file, header, labelled)
    rows = _rows_of_split(file, header, rows, split)
    used = {name: place for name, place in places.items() if name == "path" or any(row[place] for row in rows.values())}
    domains: dict[str, Listing] = {}
    labels: dict[str, str | None] = {}
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise ValueError(f"{file}, line {line}: there are more cells than the header has")
        row = {column: cells[place] for column, place in used.items()}
        if empty := [column for column, cell in row.items() if not cell]:
            raise ValueError(f"{file}, line {line}: the {empty[0]} is empty")
        path = file.parent / row["path"].replace("\\", "/")
        spellings = (unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))
        if not (found := next(filter(exists, (str(path), *spellings)), None)):
            raise ValueError(f"{file}, line {line}: {path} does not exist")
        if labels.setdefault(found, row.get("label")) != row.get("label"):
            raise ValueError(f"{file}, line {line}: {row['path']} already has the label {labels[found]}")
        listing = domains.setdefault(clean_name(row.get("domain", "")), Listing([], []))
        listing.files.append(found)
        if "label" in row:
            listing.labels.append(clean_name(row["label"]))
    if not domains:
        raise ValueError(f"{file} lists no images")
    return domains
