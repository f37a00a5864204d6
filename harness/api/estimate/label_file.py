"""The file of labels that a person fills in, and the record beside it of how its images were drawn."""

import csv
import difflib
import io
import math
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from oodcast.datasets.imageset import class_key
from oodcast.datasets.manifest import column_places, read_table
from oodcast.harness.api.estimate.origins import Origins
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.store.files import check_format, read_json, write_bytes, write_json

OTHER = "other"
"""The label of an image that shows none of the model's classes."""


@dataclass(frozen=True, kw_only=True)
class Draw:
    target: str
    strata: list[int]
    asked: list[int]
    """In the order in which they were drawn."""


@dataclass(frozen=True, kw_only=True)
class Record:
    format: int = 1
    draws: dict[str, Draw] = field(default_factory=dict)
    """By the `Origins.content` of each target."""


@dataclass(frozen=True)
class Entry:
    line: int
    label: str
    """Empty while it is open."""
    cells: list[str]


def _spelling(path: str) -> str:
    return unicodedata.normalize("NFC", os.path.normpath(path.replace("\\", "/")))


class LabelFile:
    def __init__(self, path: Path, targets: dict[str, Origins], *, may_be_new: bool) -> None:
        self.path, self.targets = path, targets
        self.record_path, self.page_path = (path.with_name(f"{path.name}.{end}") for end in ("json", "html"))
        self.header, self.places = ["path", "label"], {"path": 0, "label": 1}
        self.rows: list[list[str]] = []
        self.entries: dict[str, dict[int, Entry]] = {name: {} for name in targets}
        """For each target, by image, in the order of the file."""
        self.record = Record()
        self._as_read = self._content()
        if may_be_new and not self._as_read and not path.is_dir():
            return
        with as_bad_input("--labels"):
            if not path.is_file():
                raise ValueError(f"{path} is not a file. --ask N writes one under a new name")
            self._read()
            if self.record_path.exists():
                with as_bad_input(str(self.record_path)):
                    self.record = read_json(self.record_path, Record)
                check_format(self.record.format, self.record_path)
        self._check_targets()

    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.is_file() else b""

    def written_path(self, target: str, image: int) -> str:
        origins = self.targets[target]
        if origins.has_files or len(self.targets) == 1:
            return origins.paths[image]
        return f"{origins.paths[image]} of {target}"

    def _spellings(self) -> Iterator[tuple[str, tuple[str, int]]]:
        """A file also goes by its path from the folder that holds all of its target's images."""
        for target, origins in self.targets.items():
            top = os.path.commonpath(origins.paths) if origins.has_files else ""
            for image, path in enumerate(origins.paths):
                yield path, (target, image)
                yield path[len(top) + 1 :] if top else f"{path} of {target}", (target, image)

    def _read(self) -> None:
        self.header, rows = read_table(self.path)
        self.places = column_places(self.path, self.header, labelled=True)
        if "label" not in self.places:
            raise ValueError(f"{self.path} needs a column named label; it has {self.header}")
        known: dict[str, set[tuple[str, int]]] = {}
        for spelling, place in self._spellings():
            known.setdefault(_spelling(spelling), set()).add(place)
        for line, cells in rows.items():
            path, label = cells[self.places["path"]], cells[self.places["label"]]
            where = f"{self.path}, line {line}"
            if any(cells[len(self.header) :]):
                raise ValueError(f"{where}: there are more cells than the header has")
            whole = _spelling(path)
            tried = (
                whole,
                whole.removesuffix(".0"),
                *(_spelling(f"{top}/{whole}") for top in (self.path.parent, Path.cwd())),
            )
            found = set[tuple[str, int]]().union(*(known.get(each, ()) for each in tried))
            if not found:
                raise ValueError(f"{where}: {path!r} is not among the images of {', '.join(self.targets)}")
            if len({self.written_path(*each) for each in found}) > 1:
                raise ValueError(
                    f"{where}: {path!r} could be any of several images, such as {self.written_path(*min(found))!r}"
                )
            for target, image in found:
                earlier = self.entries[target].get(image)
                if earlier and earlier.label and label and class_key(earlier.label) != class_key(label):
                    raise ValueError(f"{where}: line {earlier.line} gives the same image the label {earlier.label!r}")
                if not (earlier and earlier.label):
                    self.entries[target][image] = Entry(line, label, cells)
            self.rows.append(cells)

    def _check_targets(self) -> None:
        """Row numbers and paths would match a new week's images just as well, so the content is compared."""
        for target, origins in self.targets.items():
            if self.record.draws and self.entries[target] and origins.content not in self.record.draws:
                raise BadInput(
                    f"--labels: {self.path} was drawn from other images than {target} now has. Start a new file, or "
                    f"delete {self.record_path.name} if the labels are a random sample of these images"
                )

    def classes_of(self, entries: Sequence[Entry], classes: list[str]) -> list[int]:
        """Positions in `classes`, or one past the last for an image of none of them."""
        return [self._class_of(entry, classes) for entry in entries]

    def _class_of(self, entry: Entry, classes: list[str]) -> int:
        if entry.label in classes:
            return classes.index(entry.label)
        # A spreadsheet changes the case of TRUE, and saves 007 as 7.
        key, number = class_key(entry.label.removeprefix("'")), _number(entry.label)
        alike = [place for place, name in enumerate(classes) if class_key(name) == key or _number(name) == number]
        if len(alike) == 1:
            return alike[0]
        if key == OTHER:
            return len(classes)
        near = [classes[place] for place in alike] or difflib.get_close_matches(entry.label, classes) or classes[:12]
        raise BadInput(
            f"--labels: {self.path}, line {entry.line}: {entry.label!r} is not a class. Try {', '.join(near)}, "
            f"or {OTHER} for an image of none of the classes"
        )

    def add(self, target: str, images: Sequence[int], strata: list[int]) -> None:
        """Draw these images too. Each drawn image gets a row, also one whose row was deleted. `save` writes them."""
        asked = [*self.asked(target), *images]
        for image in asked:
            if image not in self.entries[target]:
                cells = [""] * len(self.header)
                cells[self.places["path"]] = self.written_path(target, image)
                self.rows.append(cells)
                self.entries[target][image] = Entry(len(self.rows) + 1, "", cells)
        draw = Draw(target=target, strata=strata, asked=asked)
        self.record.draws[self.targets[target].content] = draw

    def draw(self, target: str) -> Draw | None:
        return self.record.draws.get(self.targets[target].content)

    def asked(self, target: str) -> list[int]:
        """In the order of the draw. A row that was deleted from the file is still among them."""
        return draw.asked if (draw := self.draw(target)) else list(self.entries[target])

    def save(self) -> None:
        """Excel reads a file as UTF-8 only if it starts with a byte order mark."""
        if self._content() != self._as_read:
            raise BadInput(f"--labels: {self.path} was changed while oodcast ran, and is left as it is. Run again")
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.header, *self.rows])
        write_json(self.record_path, self.record)
        write_bytes(self.path, text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig"))


def _number(text: str) -> float:
    """NaN, which equals nothing, for a text that is no number."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
