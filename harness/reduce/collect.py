"""Reading the small tables of every trial file. Files that the last `results.h5` has read are not opened again."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import pandas as pd

from oodcast.harness.spec.plan import Plan
from oodcast.harness.store import hdf5
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.records import (
    CurvePoint,
    EpochNorms,
    Estimate,
    Evaluation,
    Interval,
    Norms,
    Summary,
    read_norms,
)
from oodcast.harness.store.results import frame_of_table, read_frames
from oodcast.harness.store.run import SCORES_FILE, Run

KINDS: dict[str, Any] = {
    "summary": Summary,
    "evaluations": Evaluation,
    "estimates": Estimate,
    "intervals": Interval,
    "norms": Norms,
    "epoch_norms": EpochNorms,
    "curves": CurvePoint,
}
CURVE_POINTS = 30
BATCH = 2000
"""The tables of this many files are joined at a time, which bounds the memory."""


@dataclass(frozen=True)
class Collected:
    frames: dict[str, pd.DataFrame]
    """`files` (trial, file, stamp), and a frame for each of `KINDS` whose `row` is a position in `files`."""
    damaged: dict[str, Damaged]
    """By trial."""

    def table(self, kind: str) -> pd.DataFrame:
        """With the trial that each row came from."""
        frame, files = self.frames[kind], self.frames["files"]
        return frame.assign(trial=files["trial"].to_numpy()[frame["row"]])


def collect(run: Run, plan: Plan) -> Collected:
    files = pd.DataFrame(_list_files(run, plan), columns=["trial", "file", "stamp"])
    parts = {kind: [frame_of_table(hdf5.table_of_rows(row, [])).assign(row=0)] for kind, row in KINDS.items()}
    known = _reuse(run, files, parts)
    damaged: dict[str, Damaged] = {}
    fresh = list(files[~known].itertuples())
    for start in range(0, len(fresh), BATCH):
        tables: dict[str, dict[int, hdf5.Table]] = {kind: {} for kind in KINDS}
        for row, trial, name, _ in fresh[start : start + BATCH]:
            try:
                with hdf5.read(run.trial(trial).path / name) as file:
                    found = _tables_in(file, name)
            except Damaged as damage:
                damaged[trial] = damage
                files.loc[row, "stamp"] = ""
                continue
            for kind, table in found.items():
                tables[kind][row] = table
        for kind, by_row in tables.items():
            if by_row:
                rows = np.repeat(list(by_row), [len(table) for table in by_row.values()])
                parts[kind].append(frame_of_table(np.concatenate(list(by_row.values()))).assign(row=rows))
    frames = {
        kind: pd.concat(each, ignore_index=True).sort_values("row", kind="stable") for kind, each in parts.items()
    }
    return Collected(frames | {"files": files}, damaged)


def _tables_in(file: h5py.File, name: str) -> dict[str, hdf5.Table]:
    if name.startswith("scores-"):
        kinds, optional = ["evaluations", "estimates"], "intervals"
    else:
        kinds, optional = ["summary"], "epoch_norms"
    if optional in file:
        kinds.append(optional)
    found = {kind: hdf5.with_columns_of(KINDS[kind], file[kind][()]) for kind in kinds}
    if "estimates" in found and len(norms := read_norms(file, found["estimates"])):
        found["norms"] = norms
    if "summary" in found and len(curve := file["loss_curve"][()]):
        epochs = np.linspace(1, len(curve), min(len(curve), CURVE_POINTS)).round().astype(int)
        found["curves"] = hdf5.table_of_columns({"epoch": epochs, "loss": curve[epochs - 1]})
    return found


def _list_files(run: Run, plan: Plan) -> list[tuple[str, str, str]]:
    found = []
    for trial in plan.trials:
        with suppress(FileNotFoundError), os.scandir(f"{run.path}/trials/{trial.id}") as listing:
            entries = {entry.name: entry for entry in listing if entry.name.endswith(".h5")}
            # A full-length trial outranks its pruned record, and scores mean nothing without their train.h5.
            names = [name for name in entries if name == "train.h5" or SCORES_FILE.fullmatch(name)]
            for name in sorted(names) if "train.h5" in entries else entries.keys() & {f"pruned-{plan.search}.h5"}:
                facts = entries[name].stat()
                found.append((trial.id, name, f"{facts.st_size}-{facts.st_mtime_ns}"))
    return found


def _reuse(run: Run, files: pd.DataFrame, parts: dict[str, list[pd.DataFrame]]) -> pd.Series:
    """Add to `parts` the rows of the files that have not changed, and say which files those are."""
    try:
        with hdf5.read(run.results) as file:
            earlier = read_frames(file["read"])
    except FileNotFoundError, Damaged:
        return pd.Series(False, index=files.index)
    if any(set(row._fields) - set(earlier.get(kind, ())) for kind, row in KINDS.items()):
        return pd.Series(False, index=files.index)  # A column has been added since, so every file is read again.
    now = pd.MultiIndex.from_frame(files).get_indexer(pd.MultiIndex.from_frame(earlier["files"]))
    for kind in KINDS:
        parts[kind].append(earlier[kind].assign(row=now[earlier[kind]["row"]]).query("row >= 0"))
    return pd.Series(files.index.isin(now), index=files.index)
