"""Outputs that come as arrays, from any framework, and the checks that all outputs must pass."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.npyio import NpzFile
from torch import Tensor

from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.single import Inputs, given_inputs
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime.nets import CPU
from oodcast.harness.runtime.ranks import Ranks


def check_outputs(name: str, logits: Tensor, features: Tensor | None, like: Outputs | None = None) -> None:
    """`like` is the source's outputs."""
    if logits.ndim != 2 or not len(logits) or logits.shape[1] < 2:
        raise BadInput(f"{name}: logits must be samples x classes, with 2 or more classes, not {tuple(logits.shape)}")
    if features is not None and (features.ndim != 2 or len(features) != len(logits)):
        raise BadInput(
            f"{name}: features must have a row for each of the {len(logits)} samples, not {tuple(features.shape)}"
        )
    for what, values in (("logits", logits), ("features", features)):
        if values is not None and not values.isfinite().all():
            raise BadInput(
                f"{name}: row {int((~values.isfinite()).any(1).nonzero()[0])} of the {what} has NaN or infinity"
            )
    if logits.min() >= 0 and torch.allclose(logits.sum(1), logits.new_ones(()), atol=1e-3):
        raise BadInput(f"{name}: these are probabilities, not logits; take their logarithm")
    if like is not None and logits.shape[1] != like.logits.shape[1]:
        raise BadInput(f"{name} has {logits.shape[1]} classes, but the source has {like.logits.shape[1]}")


def checked_labels(name: str, labels: Any, logits: Tensor) -> Tensor:
    values, (count, classes) = np.asarray(labels), logits.shape
    if values.size != count or values.dtype.kind not in "biuf":
        raise BadInput(
            f"{name}: labels must be {count} numbers, one for each sample, not {values.dtype} of {values.shape}"
        )
    if not np.isin(values, np.arange(classes)).all():
        raise BadInput(
            f"{name}: labels must be whole, from 0 to {classes - 1}, but run from {values.min()} to {values.max()}"
        )
    return torch.from_numpy(values.astype(np.int64).ravel())


def holds_outputs(reference: str) -> bool:
    if not reference.lower().endswith(".npz"):
        return False
    with as_bad_input(reference), Path(reference).expanduser().open("rb") as stream, NpzFile(stream) as arrays:
        return "images" not in arrays


def inputs_of_files(source: str, target: str, train: str | None) -> Inputs:
    """Each is an `.npz` of `logits` and optionally `features`. The source has `labels`; the target's are not read."""
    outputs: dict[str, Outputs] = {}
    widths: dict[str, int] = {}
    for role, file in {"source": source, "target": target, "train": train}.items():
        if file is None:
            continue
        with (
            as_bad_input(file),
            Path(file).expanduser().open("rb") as stream,
            NpzFile(stream, allow_pickle=False) as arrays,
        ):
            needed = ("logits", "labels") if role == "source" else ("logits",)
            if absent := [name for name in needed if name not in arrays]:
                raise ValueError(f"it has no array named {absent[0]}, only {', '.join(arrays)}")
            logits = torch.from_numpy(arrays["logits"].astype(np.float64))
            features = torch.from_numpy(arrays["features"].astype(np.float32)) if "features" in arrays else None
            check_outputs(file, logits, features, outputs.get("source"))
            if role == "source":
                labels = checked_labels(file, arrays["labels"], logits)
        if features is not None:
            widths[file] = features.shape[1]
            if widths[file] != widths[first := next(iter(widths))]:
                raise BadInput(f"{file} has {widths[file]} features, but {first} has {widths[first]}")
        if role != "train":
            outputs[role] = Outputs(logits, features)
        elif features is not None:
            outputs[role] = shuffled(Outputs(logits, features))
    return given_inputs(outputs, {"source": labels}, has_features={source, target} <= widths.keys(), ranks=Ranks(CPU))


def shuffle(count: int) -> Tensor:
    """Rows may come sorted by class, and an estimator that takes the first of them must get a fair sample."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def shuffled(outputs: Outputs) -> Outputs:
    order = shuffle(len(outputs))
    return Outputs(outputs.logits[order], lambda: outputs.features[order], lambda: outputs.images[order])
