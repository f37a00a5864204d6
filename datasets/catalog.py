"""Finding the splits of published sets on disk. `NAME:SPLIT` refers to one, and `NAME:all` or `NAME:*_5` to several."""

import difflib
import fnmatch
import re
from dataclasses import dataclass, replace
from pathlib import Path

from oodcast.datasets.imageset import ImageSet
from oodcast.datasets.listing import Listing, split_archive
from oodcast.datasets.published import CATALOG, Entry, Form, Split

__all__ = ["CATALOG", "entry_of", "find", "form_on_disk", "has_splits", "in_split", "is_named"]


def is_named(reference: str) -> bool:
    return bool(re.fullmatch(r"\w+:[\w*?]+(@\d+)?", reference)) and not Path(reference).exists()


def has_splits(reference: str) -> bool:
    """Whether it names a benchmark that is repeated on several draws of its images."""
    name = reference.partition(":")[0]
    return is_named(reference) and name in CATALOG and bool(CATALOG[name].other_splits)


def in_split(reference: str, split: int) -> str:
    """The same part of a benchmark's other split. Split 0 is the usual one, and any other set is the same in all."""
    return f"{reference}@{split}" if split and has_splits(reference) and "@" not in reference else reference


def entry_of(name: str) -> Entry:
    if name not in CATALOG:
        raise ValueError(
            f"unknown data set {name!r}; try {', '.join(difflib.get_close_matches(name, CATALOG) or CATALOG)}"
        )
    return CATALOG[name]


def form_on_disk(split: Split, root: Path | None) -> Form | None:
    def present(path: str) -> bool:
        return root is not None and ((root / path).exists() or split_archive(root / path) is not None)

    return next((form for form in split.forms if all(map(present, form.paths))), None)


@dataclass(frozen=True)
class Found:
    name: str
    entry: Entry
    split: Split
    form: Form
    root: Path

    def read(self) -> ImageSet | Listing:
        content: ImageSet | Listing = self.form.read(*(self.root / path for path in self.form.paths))
        return content

    def describe(self, images: ImageSet) -> ImageSet:
        return replace(
            images,
            name=self.name,
            synthetic=self.entry.synthetic,
            partial=self.form.lossy or len(images) < self.split.count,
        )


def find(reference: str, root: Path | None) -> list[Found]:
    """A test split is named after its data set, a domain after itself, and any other split after both."""
    name, _, pattern = reference.partition(":")
    pattern, _, number = pattern.partition("@")
    entry, found, repeat = entry_of(name), [], int(number or 0)
    if repeat > len(entry.other_splits):
        raise ValueError(f"{name} has no split number {repeat}: set search.splits={len(entry.other_splits) + 1}")
    for part in fnmatch.filter(entry.splits, "*" if pattern == "all" else pattern):
        split = [entry.splits, *entry.other_splits][repeat][part]
        if not (form := form_on_disk(split, root)):
            if root is None:
                raise ValueError(f"{name}:{part} is read from disk: set data.root or OODCAST_DATA")
            remedy = f"run `oodcast data prepare {name}`" if entry.downloads else f"get it from {entry.origin}"
            raise ValueError(
                f"{name}:{part} needs {' and '.join(split.forms[0].paths)} under data.root ({root}): {remedy}"
            )
        found.append(
            Found(
                part if entry.domains else name if part == "test" else f"{name}_{part}",
                entry,
                split,
                form,
                root or Path(),
            )
        )
    if not found:
        raise ValueError(f"{name} has no split {pattern!r}; it has {', '.join(entry.splits)}")
    return found
