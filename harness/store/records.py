"""The rows of the tables in a trial's files. docs/storage.md describes each column.

A new column needs a default, which stands for it in the files that were written before.
"""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import msgspec
import numpy as np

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
    meta_error: float = math.nan

    @property
    def group(self) -> str:
        """Where the file keeps the scores behind this estimate."""
        return f"scores/{self.estimator}/{self.target}-{self.key}"


class Interval(NamedTuple):
    key: str
    low: float
    high: float
    doubt: str


class Norms(NamedTuple):
    """The gradient and Hessian norm on one subset. They are read from the scores behind an estimate."""

    key: str
    subset: int
    gradient_norm: float
    hessian_norm: float


class CurvePoint(NamedTuple):
    """The mean running loss of one epoch. The reducer keeps some of a trial's, for the report."""

    epoch: int
    loss: float


class EpochNorms(NamedTuple):
    epoch: int
    name: str
    fingerprint: str
    subset: int
    images: int
    gradient_norm: float
    hessian_norm: float


def read_norms(file: h5py.File, estimates: hdf5.Table) -> hdf5.Table:
    """Those on the targets, from one score file."""
    ours = estimates[np.strings.startswith(estimates["estimator"], b"hess_grad") & (estimates["error"] == b"")]
    rows = [
        Norms(row.key, subset, *pair)
        for row in hdf5.rows_of_table(Estimate, ours)
        if re.fullmatch(r"hess_grad(_unit)?(\(.*)?", row.estimator) and f"{row.group}/target" in file
        for subset, pair in enumerate(file[f"{row.group}/target"][()].tolist())
        if len(pair) == 2
    ]
    return hdf5.table_of_rows(Norms, rows)


def read_summary(path: Path) -> Summary:
    with hdf5.read(path) as file:
        return hdf5.rows_of_table(Summary, file["summary"][()])[0]


def read_config(path: Path) -> TrainingConfig:
    with hdf5.read(path) as file:
        return msgspec.convert(json.loads(file.attrs["config"]), TrainingConfig)
