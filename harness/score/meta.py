"""Calibrating scores on the meta-sets. Each meta-set is run once, for all the scores."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from oodcast.datasets import Images
from oodcast.datasets.meta import MetaSets
from oodcast.estimators import Outputs
from oodcast.estimators.progress import tracked
from oodcast.harness.score.fitted import Calibration, FittedEstimator
from oodcast.harness.score.methods import Outcome
from oodcast.harness.score.model import Known, ModelUnderTest
from oodcast.harness.score.progress import SCRATCH, Progress, features_to_keep
from oodcast.harness.spec.plan import ClassSubset, Share
from oodcast.harness.spec.settings import MetaConfig
from oodcast.harness.store.journal import Entry

MOST_DECODED_BYTES = 2**32
"""A streamed validation set up to this size is decoded once for all the meta-sets."""


@dataclass
class Wanted:
    """A score's calibration on subsets of `size`."""

    estimator: FittedEstimator
    fit: str
    size: int
    count: int
    """How many of the meta-sets it uses."""
    failure: Outcome | None = None

    def name(self, index: int) -> str:
        """Of the array with the seconds, the true accuracy and the scores on one meta-set."""
        return f"{SCRATCH}{self.fit}-{self.size}/{index}"

    def calibration(self, progress: Progress) -> Calibration:
        if self.failure:
            return Calibration(failure=self.failure)
        rows = [progress.arrays[self.name(index)].tolist() for index in range(self.count)]
        return Calibration([row[2:] for row in rows], [row[1] for row in rows], sum(row[0] for row in rows))


def earlier_calibration(progress: Progress, fit: str, size: int) -> Calibration | None:
    """A new target of a size that was met before needs no pass over the meta-sets."""
    for row in progress.stored.estimates.values():
        if (row.fit, row.subset_size, row.error) == (fit, size, ""):
            scores, accuracies = (progress.array(f"{row.group}/{part}") for part in ("meta", "meta_accuracy"))
            assert scores is not None and accuracies is not None  # noqa: PT018
            return Calibration(scores.tolist(), accuracies.tolist(), row.fit_seconds)
    return None


def run_meta_sets(
    model: ModelUnderTest,
    source: ClassSubset,
    meta: MetaConfig,
    wanted: list[Wanted],
    progress: Progress,
    *,
    features: bool,
    keep_logits: bool,
    keep_features: bool,
    keep_images: bool,
    share: Share,
) -> None:
    """The ranks take a meta-set each, and the results of every such round are saved."""
    validation = source.validation
    assert validation is not None
    sets = MetaSets(kind=meta.kind, count=validation.images, size=source.meta_size(meta), seed=meta.seed)
    images = _images(model, source, sets, on_disk=keep_images and model.device.type == "cpu")
    kept = _Kept(progress, source.meta_fingerprint, features, keep_logits, keep_features)

    def visit(index: int) -> tuple[dict[str, NDArray[Any]], dict[int, Outcome]]:
        left = {
            place: each
            for place, each in enumerate(wanted)
            if index < each.count and not each.failure and not progress.has(each.name(index))
        }
        if not left:
            return {}, {}

        began, known = time.monotonic(), kept.known(index)
        outputs = model.outputs_on(partial(images, index), known, features, model.ranks.alone())
        progress.meta_forward_seconds += time.monotonic() - began
        correct = (outputs.logits.argmax(1) == model.sets.labels(validation)[sets.rows(index)]).double()
        arrays = kept.parts(index, outputs)
        failures = {}
        for place, each in left.items():
            outcome = each.estimator.call(outputs, slice(each.size), f"on meta-set {index}")
            if outcome.error:
                failures[place] = outcome
            else:
                accuracy = correct[: each.size].mean().item()
                arrays[each.name(index)] = np.array([outcome.seconds, accuracy, *outcome.values])
        return arrays, failures

    rounds = model.ranks.rounds(share.of(range(max(each.count for each in wanted))))
    for indices in tracked(rounds, "Scoring meta-sets" if "net" in model.supplies else ""):
        for arrays, failures in model.ranks.map(visit, indices):
            if arrays:
                progress.add(Entry(arrays=arrays))
            for place, failure in failures.items():
                wanted[place].failure = wanted[place].failure or failure
    kept.join(meta.sets)


def _images(model: ModelUnderTest, source: ClassSubset, sets: MetaSets, *, on_disk: bool) -> Callable[[int], Tensor]:
    """A GPU makes a meta-set in less time than it would take to read it."""

    @cache
    def validation() -> Images:
        assert source.validation is not None
        found = model.sets.images(source.validation)
        return found[:] if math.prod(found.shape) <= MOST_DECODED_BYTES else found

    def images(index: int) -> Tensor:
        def make() -> Tensor:
            photos = model.sets.images(source.photos) if source.photos else None
            return sets.images(index, validation(), photos, model.device)

        key = f"{source.meta_fingerprint}-{index}"
        if on_disk:
            return model.shared(f"meta-set {key}", lambda: {"images": make()})["images"]
        return model.cache.meta_set(key, make)

    return images


class _Kept:
    """The outputs on the meta-sets that a trial has stored, or is to store. All ranks must make it together."""

    def __init__(self, progress: Progress, key: str, features: bool, keep_logits: bool, keep_features: bool) -> None:
        self.progress, self.logits, self.features = progress, f"meta_logits/{key}", f"meta_features/{key}"
        self.stored = progress.array(self.logits), progress.array(self.features) if features else None
        self.keep_logits = keep_logits and not progress.has(self.logits)
        runs_the_net = features or not progress.has(self.logits)
        self.keep_features = keep_features and runs_the_net and not progress.has(self.features)

    def known(self, index: int) -> Known:
        return Known.of(*(None if each is None else each[index] for each in self.stored))

    def parts(self, index: int, outputs: Outputs) -> dict[str, NDArray[Any]]:
        arrays = {f"{SCRATCH}{self.logits}/{index}": outputs.logits.numpy()} if self.keep_logits else {}
        if self.keep_features:
            arrays |= features_to_keep(f"{SCRATCH}{self.features}/{index}", outputs)
        return arrays

    def join(self, count: int) -> None:
        for name in (self.logits, self.features):
            parts = [f"{SCRATCH}{name}/{index}" for index in range(count)]
            if not self.progress.has(name) and all(map(self.progress.has, parts)):
                self.progress.add(Entry(arrays={name: np.stack([self.progress.arrays.pop(part) for part in parts])}))
