"""The rows of the tables in a trial's files. docs/storage.md describes each column.

A new column needs a default, which stands for it in the files that were written before.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from oodcast.harness.spec.model import Preprocessing
from oodcast.harness.spec.plan import SetInfo
from oodcast.harness.spec.settings import ModelConfig, TrainConfig
from oodcast.harness.store import hdf5


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The attribute `config` of a trial's `train.h5`."""

    model: ModelConfig
    train: TrainConfig
    seed: int
    input: Preprocessing
    classes: list[str]
    data: SetInfo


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
    numerics: str = ""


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
    predicted: float = math.nan
    r2: float = math.nan
    seconds: float = 0.0
    fit_seconds: float = 0.0
    error: str = ""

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
        return hdf5.rows_of_table(Summary, file["summary"][()])[0]


def read_config(path: Path) -> TrainingConfig:
    with hdf5.read(path) as file:
        return msgspec.convert(json.loads(file.attrs["config"]), TrainingConfig)
