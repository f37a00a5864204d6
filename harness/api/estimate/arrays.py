"""Outputs that come as arrays, from any framework."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.npyio import NpzFile
from torch import Tensor

from oodcast.datasets.arrays import numbered, plain_labels
from oodcast.datasets.pixels import digests_of
from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.inputs import Inputs, Part, option_of, shuffle
from oodcast.harness.api.estimate.origins import origins_of_rows
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime.logits import check_logits
from oodcast.harness.score.class_order import named_order, usual_orders
from oodcast.harness.score.source_check import SourceCheck, check_source, refuse_near_chance, with_weakness
from oodcast.models.outputs import two_sided

MOST_ZEROS = 0.2


def holds_outputs(data: Any) -> bool:
    if isinstance(data, Mapping):
        return "logits" in data or "probabilities" in data
    if not (isinstance(data, str) and data.lower().endswith(".npz")):
        return False
    with _opened(data, data) as arrays:
        if not arrays.keys() & {"images", "logits", "probabilities"}:
            raise ValueError(f"it has no array named logits, probabilities or images, only {', '.join(arrays)}")
        return "images" not in arrays


@contextmanager
def _opened(name: str, data: Any) -> Iterator[Mapping[str, Any]]:
    with as_bad_input(name):
        if isinstance(data, Mapping):
            yield {key: each.detach().cpu().double() if torch.is_tensor(each) else each for key, each in data.items()}
        else:
            with Path(data).expanduser().open("rb") as stream, NpzFile(stream, allow_pickle=False) as arrays:
                yield arrays


def _logits(name: str, arrays: Mapping[str, Any], width: int | None, percent: bool) -> tuple[Tensor, bool]:
    """With whether rounding has spoilt them. `width` is the source's number of classes.

    `percent` is whether the source's probabilities are. One small number a sample does not show that by itself.
    """
    if (key := next((each for each in ("logits", "probabilities") if each in arrays), None)) is None:
        raise ValueError(f"it has no array named logits or probabilities, only {', '.join(arrays)}")
    values = torch.from_numpy(np.asarray(arrays[key]).astype(np.float64))
    if values.ndim == 1 and width in (None, 2):
        values = values[:, None]
    if values.ndim < 2 or not values.numel() or values.shape[2:].numel() > 1:
        raise ValueError(f"{key} must be samples x classes, or one number a sample for two, not {tuple(values.shape)}")
    values = values.flatten(1)
    if key == "probabilities":
        values = _probabilities(values, percent).log()
    if width not in (None, max(2, values.shape[1])):
        raise BadInput(f"{name} has {max(2, values.shape[1])} classes, but the source has {width}")
    impossible = values == -torch.inf
    if impossible.any() and (possible := values[values.isfinite()]).numel():
        # These probabilities were too small to store. Together they get a tenth of the least that was stored.
        values = values.masked_fill(impossible, possible.min() - math.log(10 * values.shape[1]))
    check_logits(name, values, saved=True)
    return two_sided(values), int(impossible.count_nonzero()) > MOST_ZEROS * values.numel()


def _probabilities(values: Tensor, percent: bool) -> Tensor:
    """Fractions or percentages of a softmax, or the probability of the second of two classes."""
    if values.max() > 2 or (percent and values.shape[1] == 1):
        values = values / 100
    if values.shape[1] == 1:
        values = torch.cat([1 - values, values], 1)
    sums = values.sum(1, keepdim=True)
    if not (values.min() >= 0 and sums.max() < 1.1 and sums.median() > 0.9 and sums.min() > 0):
        raise ValueError("each row of probabilities must sum to 1 or 100. For sigmoid scores, save the logits")
    return values / sums


def check_features(name: str, features: Tensor, count: int) -> None:
    if features.ndim != 2 or len(features) != count:
        raise BadInput(f"{name}: features must have a row for each of the {count} samples, not {tuple(features.shape)}")
    if not features.isfinite().all():
        raise BadInput(
            f"{name}: row {int((~features.isfinite()).any(1).nonzero()[0])} of the features has NaN or infinity"
        )


def checked_source(
    name: str, labels: Any, logits: Tensor, names: Sequence[str] | None, causes: list[str], *, allow_weak: bool
) -> SourceCheck:
    """Numbers are positions among the logits, unless a usual order of their `names` does better."""
    values, count, first = plain_labels(labels), logits.shape[1], 0
    if values.dtype.kind in "biuf" and values.size == len(logits):
        if np.array_equal(np.unique(values), np.arange(1, count + 1)):
            values, first = values - 1, 1
        if not np.isin(values, np.arange(count)).all():
            raise BadInput(
                f"{name}: labels must be whole, from 0 to {count - 1}, but run from {values.min()} to {values.max()}"
            )
    known = list(names) if names and len(set(names)) == len(names) == count else None
    with as_bad_input(name):
        numbers = None if values.dtype.kind in "US" else [str(first + place) for place in range(count)]
        positions, classes = numbered(values, len(logits), (known or numbers) if numbers else None)
        if numbers:
            orders = [list(classes), *usual_orders(classes, count, None)]
        else:
            orders = [order] if known and (order := named_order(known, classes)) else usual_orders(classes, count, None)
        if not orders:
            raise ValueError(
                f"its labels name {len(classes)} classes of {count}: give them all, as {option_of('classes')}"
            )
    check = check_source(orders, classes, positions, logits.argmax(1), option_of)
    if check.near_chance and not allow_weak:
        raise refuse_near_chance(check, causes, option_of)
    return with_weakness(check)


def inputs_of_arrays(
    source: tuple[str, Any],
    targets: dict[str, Any],
    train: tuple[str, Any] | None,
    classes: list[str] | None,
    *,
    allow_weak: bool,
) -> Inputs:
    """Each set comes with its name. The source has `labels`, and those of the others are not read."""
    read: list[tuple[str, Tensor, Tensor | None]] = []
    widths: dict[str, int] = {}
    doubts = []
    for name, data in [source, *targets.items(), *([train] if train else [])]:
        with _opened(name, data) as arrays:
            own = np.asarray(arrays["classes"]).astype(str).tolist() if "classes" in arrays else None
            if not read:
                names, percent = own, "probabilities" in arrays and np.asarray(arrays["probabilities"]).max() > 2
            if own and names and own != names:
                raise ValueError(f"its classes are {', '.join(own[:12])}, and the source's are {', '.join(names[:12])}")
            logits, rounded = _logits(name, arrays, read[0][1].shape[1] if read else None, percent)
            features = (
                torch.from_numpy(np.asarray(arrays["features"]).astype(np.float32)) if "features" in arrays else None
            )
            if not read:
                if "labels" not in arrays:
                    raise ValueError(f"it has no array named labels, only {', '.join(arrays)}")
                labels = arrays["labels"]
        if features is not None:
            check_features(name, features, len(logits))
            widths[name] = features.shape[1]
            if widths[name] != widths[first := next(iter(widths))]:
                raise BadInput(f"{name} has {widths[name]} features, but {first} has {widths[first]}")
        if rounded:
            doubts.append(f"many probabilities of {name} are rounded to 0, so logits would serve better")
        read.append((name, logits, features))
    causes = ["the rows of the labels are in another order than those of the logits, as after a shuffled loader"]
    check = checked_source(source[0], labels, read[0][1], classes or names, causes, allow_weak=allow_weak)
    parts = [shuffled_part(*each, labels=check.labels if not place else None) for place, each in enumerate(read)]
    return Inputs(
        source=parts[0],
        targets=parts[1 : 1 + len(targets)],
        train=parts[-1] if train and train[0] in widths else None,
        check=check,
        has_features={source[0], *targets} <= widths.keys(),
        doubts=doubts,
    )


def shuffled_part(
    name: str,
    logits: Tensor,
    features: Tensor | None,
    *,
    labels: Tensor | None = None,
    images: Tensor | None = None,
    digests: Tensor | None = None,
) -> Part:
    order = shuffle(len(logits))
    origins = origins_of_rows(order, logits.argmax(1) if digests is None else digests, images)
    if digests is None:
        # The same outputs show the same image, unless they are so coarse that they also repeat within a set.
        digests = digests_of((logits if features is None else features)[:, :32])
        if len(digests.unique()) < 0.99 * len(digests) or (features is None and logits.shape[1] < 3):
            digests = None
    features, labels, images = (None if each is None else each[order] for each in (features, labels, images))
    return Part(
        name=name,
        outputs=Outputs(logits[order], features, images),
        images=images,
        labels=labels,
        digests=None if digests is None else digests.numpy(),
        origins=origins,
    )
