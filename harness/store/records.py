"""The rows of the tables in a trial's files. docs/storage.md describes each column."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from oodcast.harness.store import hdf5


class Summary(NamedTuple):
    status: str
    steps: int
    running_loss: float
    train_loss: float
    train_accuracy: float
    train_seconds: float
    step_seconds: float
    peak_bytes: int
    device: str
    ranks: int


class Evaluation(NamedTuple):
    fingerprint: str
    name: str
    images: int
    loss: float
    accuracy: float
    balanced_accuracy: float


class Estimate(NamedTuple):
    key: str
    fit: str
    estimator: str
    target: str
    subset_size: int
    predicted: float
    r2: float
    seconds: float
    fit_seconds: float
    error: str

    @property
    def group(self) -> str:
        """Where the file keeps the scores behind this estimate."""
        return f"scores/{self.estimator}/{self.target}-{self.key}"


class Interval(NamedTuple):
    key: str
    low: float
    high: float
    doubt: str


def read_summary(path: Path) -> Summary:
    with hdf5.read(path) as file:
        return Summary(*hdf5.rows_of_table(file["summary"][()])[0])


def read_config(path: Path) -> dict[str, Any]:
    """The model, recipe, seed, input and classes of a trial's `train.h5`."""
    with hdf5.read(path) as file:
        return dict(json.loads(file.attrs["config"]))
