"""A trial's scoring so far, so that a job that is killed loses only the estimate under way.

Each entry is a line of JSON, followed by the arrays that it names in NumPy's format. Appending to one file takes
microseconds, where a file for each estimate would take an inode and a sync.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array, write_array
from numpy.typing import NDArray

from oodcast.harness.store.records import Estimate, Interval


@dataclass
class Entry:
    estimates: list[Estimate] = field(default_factory=list)
    intervals: list[Interval] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


def _checksums(arrays: dict[str, NDArray[Any]]) -> dict[str, int]:
    return {name: zlib.crc32(np.ascontiguousarray(array).data) for name, array in arrays.items()}


def append(path: Path, entry: Entry) -> None:
    header = [[row._asdict() for row in rows] for rows in (entry.estimates, entry.intervals)]
    with path.open("ab") as file:
        file.write(json.dumps([*header, _checksums(entry.arrays)]).encode() + b"\n")
        for array in entry.arrays.values():
            write_array(file, array, allow_pickle=False)


def recover(path: Path, *, own: bool = True) -> list[Entry]:
    """The whole entries. What follows them was cut short by a kill, and is removed from a job's `own` journal."""
    entries, end = list[Entry](), 0
    with suppress(FileNotFoundError), path.open("r+b") as file:
        with suppress(ValueError, EOFError):
            while (line := file.readline()).endswith(b"\n"):
                estimates, intervals, checksums = json.loads(line)
                arrays = {name: read_array(file) for name in checksums}
                if _checksums(arrays) != checksums:
                    break
                entries.append(
                    Entry([Estimate(**row) for row in estimates], [Interval(**row) for row in intervals], arrays)
                )
                end = file.tell()
        if own:
            file.truncate(end)
    return entries
