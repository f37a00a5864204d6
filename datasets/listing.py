"""Lists of image files with their classes: from folders, zips, CSV files and list files."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from charset_normalizer import from_bytes
from PIL import Image

from oodcast.datasets.stream import IN_ARCHIVE, open_zip

MAX_FILES = 20_000_000
SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
# Pillow lists these but cannot decode them. They are more likely notes beside the images.
NOT_IMAGES = {".h5", ".hdf", ".bufr", ".grib", ".mpg", ".mpeg", ".wmf", ".emf", ".eps", ".ps"}
# These are photos, so leaving them out in silence would change the set. They fail by name when they are read.
UNREADABLE_IMAGES = {".heic", ".heif", ".jxl"}
COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "image"),
    "label": ("label", "class"),
    "domain": ("domain",),
}


@dataclass(frozen=True)
class Listing:
    files: list[str]
    labels: list[str]
    """A class name for each file, or none at all."""
    classes: tuple[str, ...] = field(default=())
    """The classes in their official order, where there is one."""

    def present(self) -> Listing:
        """Without the files that a partial copy of a published set lacks."""
        rows = [row for row, file in enumerate(self.files) if _exists(file)]
        return Listing([self.files[row] for row in rows], [self.labels[row] for row in rows], self.classes)


def _exists(file: str) -> bool:
    path, _, member = file.partition(IN_ARCHIVE)
    return member in open_zip(path).NameToInfo if member else Path(path).is_file()


def split_archive(path: Path) -> tuple[Path, str] | None:
    """For `photos.zip` or `photos.zip/some/folder`, the zip and the folder in it."""
    for archive in (path, *path.parents):
        if archive.suffix.lower() == ".zip" and archive.is_file():
            return archive, "".join(f"{part}/" for part in path.relative_to(archive).parts)
    return None


def prefix_of(folder: Path) -> str:
    """What a name in the folder follows, to make an entry of `Listing.files`."""
    return f"{inside[0]}{IN_ARCHIVE}{inside[1]}" if (inside := split_archive(folder)) else f"{folder}/"


def _hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def _walk(folder: str, parts: tuple[str, ...], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if (real := os.path.realpath(folder)) in above:
        raise ValueError(f"{folder} is a link to a folder above it")
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not _hidden(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, (*parts, entry.name), (*above, real))
        else:
            yield (*parts, entry.name), entry.path


def image_files(folder: Path) -> list[tuple[tuple[str, ...], str]]:
    """The images under a folder, which may be in a zip: each as the parts of its relative path, and as a file."""
    if inside := split_archive(folder):
        names = ((name.replace("\\", "/"), name) for name in open_zip(inside[0]).namelist())
        members = (
            (path.removeprefix(inside[1]).split("/"), name) for path, name in names if path.startswith(inside[1])
        )
        files: Iterator[tuple[tuple[str, ...], str]] = (
            (tuple(parts), f"{inside[0]}{IN_ARCHIVE}{name}") for parts, name in members if not any(map(_hidden, parts))
        )
    else:
        files = _walk(str(folder), (), ())
    readable = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN or kind == "MPO"}
    suffixes, found = tuple(readable - NOT_IMAGES | UNREADABLE_IMAGES), []
    for parts, file in files:
        if parts[-1].lower().endswith(suffixes):
            found.append((parts, file))
        if len(found) > MAX_FILES:
            raise ValueError(f"{folder} has more than the limit of {MAX_FILES:,} images")
    if not found:
        raise ValueError(f"{folder} has no images")
    return sorted(found)


def _clean(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def class_folders(folder: Path) -> Listing:
    """Each folder at the top is a class, with its images at any depth."""
    found = image_files(folder)
    return Listing([file for _, file in found], [_clean(parts[0]) for parts, _ in found])


def read_tree(folder: Path) -> dict[str, Listing]:
    """Loose images, class folders or `domain/class` folders, by domain. Only the last have domains with names."""
    found = image_files(folder)
    # A zip often wraps everything in one folder.
    while len({parts[0] for parts, _ in found}) == 1 and (
        min(len(parts) for parts, _ in found) > 2 or (found[0][0][0] == folder.stem and folder.suffix.lower() == ".zip")
    ):
        found = [(parts[1:], file) for parts, file in found]
    loose = [file for parts, file in found if len(parts) == 1]
    if len(loose) == len(found):
        return {"": Listing(loose, [])}
    if loose:
        raise ValueError(
            f"{loose[0].replace(IN_ARCHIVE, '/')} is in no class folder, unlike other images: "
            "move it, or put unlabelled: before the path"
        )
    # Domains repeat their classes. Classes that each have one `images` folder are not domains.
    pairs = {(parts[0], _clean(parts[1]).casefold()) for parts, _ in found}
    depth = int(min(len(parts) for parts, _ in found) > 2 and 1 < len({inner for _, inner in pairs}) < len(pairs))
    domains: dict[str, Listing] = {}
    for parts, file in found:
        listing = domains.setdefault(_clean(parts[0]) if depth else "", Listing([], []))
        listing.files.append(file)
        listing.labels.append(_clean(parts[depth]))
    return domains


def _text(file: Path) -> str:
    content = from_bytes(file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if content is None:
        raise ValueError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(content).lstrip("\ufeff")


def read_rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and the `COLUMNS` of each row of a table that is separated by commas, semicolons or tabs."""
    if not (text := _text(file)).strip():
        return
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=max(",;\t", key=text.lstrip()[:500].splitlines()[0].count),
        skipinitialspace=True,
    )
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip() and not row[0].startswith("sep="))
    header = [name.lower() for name in next(rows, [])]
    places: dict[str, int] = {}
    for column, names in COLUMNS.items():
        matches = [place for place, name in enumerate(header) if name in names]
        if len(matches) > 1:
            raise ValueError(
                f"{file} has two columns that could be the {column}: {header[matches[0]]} and {header[matches[1]]}"
            )
        if matches:
            places[column] = matches[0]
    if "path" not in places or ("label" not in places and len(list(filter(None, header))) > len(places)):
        raise ValueError(
            f"{file} needs a header with path, and with label unless it has no other column; it has {header}"
        )
    for row in rows:
        if any(row[len(header) :]):
            raise ValueError(f"{file}, line {reader.line_num}: there are more cells than the header has")
        yield reader.line_num, {column: (row + [""] * len(header))[place] for column, place in places.items()}


def read_csv(file: Path) -> dict[str, Listing]:
    """By domain. Paths are relative to the file."""
    domains: dict[str, Listing] = {}
    rows = list(read_rows(file))
    used = {"path"} | {column for _, row in rows for column, cell in row.items() if cell}
    for line, row in rows:
        if empty := [column for column in used if not row[column]]:
            raise ValueError(f"{file}, line {line}: the {empty[0]} is empty")
        path = file.parent / row["path"].replace("\\", "/")
        spellings = (unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))
        if not (found := next(filter(_exists, (str(path), *spellings)), None)):
            raise ValueError(f"{file}, line {line}: {path} does not exist")
        listing = domains.setdefault(_clean(row.get("domain", "")), Listing([], []))
        listing.files.append(found)
        listing.labels.extend([_clean(row["label"])] if "label" in used else [])
    if not domains:
        raise ValueError(f"{file} lists no images")
    return domains


def read_list(images: Path, *lists: Path, suffix: str = "", by_folder: bool = False) -> Listing:
    """Lines that begin with a file name and its label. `by_folder` takes the class from the path instead."""
    rows, prefix = (
        [line.split() for file in lists for line in file.read_text().splitlines() if line.strip()],
        prefix_of(images),
    )
    labels = [row[0].split("/")[-2] if by_folder else row[1] for row in rows]
    return Listing([f"{prefix}{row[0]}{suffix}" for row in rows], labels).present()
