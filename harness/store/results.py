"""`results.h5`: a run's tables."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from oodcast.harness.errors import BadInput
from oodcast.harness.store import hdf5

OPTIONAL_COLUMNS: dict[str, dict[str, Any]] = {
    "trials": {"parent": "", "source": "", "preserving": False, "vp_form": False, "augmented": False}
    | {"source_name": "", "validation_images": 0, "at_chance": False, "fixed_settings": ""},
    "alignment": {"decided_by": ""} | dict.fromkeys(["pearson_without", "spearman_without", "spearman_finite"], np.nan),
    "estimates": {"low": np.nan, "high": np.nan, "doubt": "", "meta_error": np.nan}
    | dict.fromkeys(["scenario", "kind", "source", "part"], ""),
    "estimators": {"extra": "", "citation": "", "developed_on_test": False, "new": False},
    "evaluations": {"overlap": 0.0, "gradient_norm": np.nan, "hessian_norm": np.nan},
    "sets": {"extra": False, "scenario": "", "kind": ""},
    "leaderboard": dict.fromkeys(["meta_error", "spread", "r2_targets", "regret"], np.nan)
    | {"developed_on_test": False, "citation": ""},
}
"""With the value that a file without them stands for."""
OPTIONAL_TABLES = {
    "signal": ["trial", "model", "stage", "block", "variance", "covariance"],
    "shift": ["target", "source"],
    "warnings": ["warning"],
    "norms": ["trial", "model", "estimator", "target", "subset", "images", "gradient_norm", "hessian_norm"],
    "epoch_norms": ["trial", "model", "epoch", "set", "subset", "images", "gradient_norm", "hessian_norm"],
    "curves": ["trial", "epoch", "loss"],
    "published": ["source", "measure", "name", "target", "paper", "measured"],
    "comparison": ["target", "side", "model"],
    "breakdown": ["by", "group", "estimator", "mae", "spread", "worst", "cells", "rank"],
    "differences": ["estimator", "other", "difference", "low", "high"],
}


class Results(dict[str, pd.DataFrame]):
    """DataFrames by name, as keys or as attributes: `trials`, `alignment`, `estimates`, `leaderboard` and more."""

    name: str = ""
    config: Any = None
    """The sweep's resolved settings."""

    @property
    def benchmark(self) -> str:
        """The name and version of the benchmark that these are results on, if any."""
        return str((self.config or {}).get("benchmark", ""))

    def replaced(self, **tables: pd.DataFrame) -> Results:
        copy = Results(self | tables)
        copy.name, copy.config = self.name, self.config
        return copy

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(f"there is no table {name!r}; there are: {', '.join(self)}")
        return self[name]


def with_optional_columns(name: str, frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{key: each for key, each in OPTIONAL_COLUMNS[name].items() if key not in frame})


def load_results(run: str | PathLike[str]) -> Results:
    """The tables of a run folder, or of its `results.h5`. Accuracies and errors are fractions."""
    path = Path(run) / "results.h5" if Path(run).is_dir() else Path(run)
    if not path.is_file():
        raise BadInput(f"{path} does not exist; `oodcast reduce` makes it")
    with hdf5.read(path) as file:
        results = Results(read_frames(file["tables"]))
        results.name, results.config = file.attrs["name"], json.loads(file.attrs["config"])
    for name in OPTIONAL_COLUMNS:
        results[name] = with_optional_columns(name, results[name])
    if "trained" not in results.trials:
        results["trials"] = results.trials.assign(trained=results.trials["status"] == "done")
    for name, columns in OPTIONAL_TABLES.items():
        results.setdefault(name, pd.DataFrame(columns=columns))
    return results


def save_results(path: Path, results: Results, read: Mapping[str, pd.DataFrame]) -> None:
    """`read` is the reducer's record of the files that it need not open again."""
    with hdf5.create(path) as file:
        file.attrs.update(name=results.name, config=json.dumps(results.config))
        write_frames(file.create_group("tables"), results)
        write_frames(file.create_group("read"), read)


def frame_of_table(table: hdf5.Table) -> pd.DataFrame:
    return pd.DataFrame({name: _decoded(table[name]) for name in table.dtype.names or ()})


def write_frames(group: h5py.Group, frames: Mapping[str, pd.DataFrame]) -> None:
    for name, frame in frames.items():
        table = hdf5.table_of_columns({column: _encoded(frame[column]) for column in frame})
        group.create_dataset(name, data=table, compression="gzip", compression_opts=1)


def read_frames(group: h5py.Group) -> dict[str, pd.DataFrame]:
    return {name: frame_of_table(table[()]) for name, table in group.items()}


# Text columns repeat a few values many times, so each distinct value is converted once.
def _decoded(column: np.ndarray[Any, Any]) -> Any:
    if column.dtype.kind != "S":
        return column
    codes, values = pd.factorize(column.astype(object))
    return np.array([value.decode() for value in values], dtype=object)[codes]


def _encoded(column: pd.Series) -> Any:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy()
    codes, values = pd.factorize(column)
    return np.array([*(str(value).encode() for value in values), b""], dtype=bytes)[codes]
