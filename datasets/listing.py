"""Lists of image files with their classes: from folders, zips and list files."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from oodcast.datasets.stream import IN_ARCHIVE, open_zip

MAX_FILES = 20_000_000
SYSTEM_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
# Pillow lists these but cannot decode them. They are more likely notes beside the images.
NOT_IMAGES = {".h5", ".hdf", ".bufr", ".grib", ".mpg", ".mpeg", ".wmf", ".emf", ".eps", ".ps"}
# These are photos, so leaving them out in silence would change the set. They fail by name when they are read.
UNREADABLE_IMAGES = {".heic", ".heif", ".jxl", ".exr", ".dcm"}


@dataclass(frozen=True)
class Listing:
    files: list[str]
    labels: list[str]
    """A class name for each file, or none at all."""
    classes: tuple[str, ...] = field(default=())
    """The classes in their official order, where there is one."""
    note: str = ""

    def present(self) -> Listing:
        """Without the files that a partial copy of a published set lacks."""
        rows = [row for row, file in enumerate(self.files) if exists(file)]
        return Listing([self.files[row] for row in rows], [self.labels[row] for row in rows], self.classes)


def exists(file: str) -> bool:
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
    suffixes, found, arrays, others = tuple(readable - NOT_IMAGES | UNREADABLE_IMAGES), [], [], set()
    for parts, file in files:
        if parts[-1].lower().endswith(suffixes):
            found.append((parts, file))
        elif parts[-1].lower().endswith(".npy"):
            arrays.append((parts, file))
        elif not found:
            others.add(Path(parts[-1]).suffix)
        if len(found) + len(arrays) > MAX_FILES:
            raise ValueError(f"{folder} has more than the limit of {MAX_FILES:,} images")
    # Beside images in other formats, arrays are more likely features or masks.
    if not (found := found or arrays):
        kinds = ", ".join(sorted(filter(None, others))[:6])
        raise ValueError(f"{folder} has no images" + (f" that can be read, only files of {kinds}" if kinds else ""))
    return sorted(found)


def clean_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def class_folders(folder: Path) -> Listing:
    """Each folder at the top is a class, with its images at any depth."""
    found = image_files(folder)
    return Listing([file for _, file in found], [clean_name(parts[0]) for parts, _ in found])


def read_list(images: Path, *lists: Path, suffix: str = "", by_folder: bool = False) -> Listing:
    """Lines that begin with a file name and its label. `by_folder` takes the class from the path instead."""
    rows, prefix = (
        [line.split() for file in lists for line in file.read_text().splitlines() if line.strip()],
        prefix_of(images),
    )
    labels = [row[0].split("/")[-2] if by_folder else row[1] for row in rows]
    return Listing([f"{prefix}{row[0]}{suffix}" for row in rows], labels).present()
