"""A model on images that oodcast reads and prepares itself."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from oodcast.datasets import ImageSet, Shape
from oodcast.datasets.arrays import from_dataset, from_named_arrays
from oodcast.datasets.loading import UNLABELLED, split_marker
from oodcast.datasets.trees import are_splits
from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.arrays import check_features
from oodcast.harness.api.estimate.inputs import Inputs, Part, option_of
from oodcast.harness.api.estimate.loaders import as_arrays
from oodcast.harness.api.estimate.origins import origins_of_set
from oodcast.harness.code import digest, short_name
from oodcast.harness.errors import as_bad_input
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.plan.sets import check_scales, read_sets, reading_notes
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.brought import Brought
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.logits import check_logits
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.class_order import named_order, renumbered
from oodcast.harness.score.source_check import check_brought
from oodcast.harness.store.cache import Cache
from oodcast.harness.store.records import read_config
from oodcast.harness.store.run import TrialFolder

PROBE_IMAGES = 8


class ImageSets:
    """The source, the targets and the training data. They are decoded once for all checkpoints of one shape."""

    def __init__(self, source: tuple[str, Any], targets: dict[str, Any], train: tuple[str, Any] | None) -> None:
        self.source, self.targets, self.train = source, targets, train
        self._shape: Shape | None = None

    def read(self, shape: Shape) -> tuple[ImageSet, dict[str, ImageSet], ImageSet | None]:
        if shape != self._shape:
            source = _read("--source", *self.source, shape)
            targets = {name: _read("--target", name, data, shape) for name, data in self.targets.items()}
            train = _read("--train", *self.train, shape) if self.train else None
            with as_bad_input("--pixel-range"):
                check_scales({"the source": source, **targets} | ({"the training data": train} if train else {}))
            self._shape, self._sets = shape, (source, targets, train)
        return self._sets


def _read(option: str, name: str, data: Any, shape: Shape) -> ImageSet:
    with as_bad_input(f"{option} {name}"):
        data = as_arrays(data) or data
        if isinstance(data, Mapping):
            sets = [from_named_arrays(data, shape).fitted(shape).shuffled()]
        elif isinstance(data, str):
            marker, rest = split_marker(data)
            marker = UNLABELLED if option == "--target" else marker
            sets = read_sets(marker + absolute_code(rest), os.environ.get("OODCAST_DATA"), shape)
        else:
            sets = [from_dataset(data, shape).shuffled()]
        if len(sets) > 1:
            kind = "splits" if are_splits(names := [each.name for each in sets]) else "sets"
            raise ValueError(f"it holds several {kind} ({', '.join(names[:6])}): name one")
        if option == "--source" and not sets[0].classes:
            raise ValueError("it needs labels: a folder for each class")
        return sets[0]


def inputs_of_images(brought: Brought, sets: ImageSets, cache: Cache, *, allow_weak: bool) -> Inputs:
    source, targets, train = sets.read(shape := nets.shape_of(brought.input))
    ranks = Ranks(brought.model.gain.device)
    weights = _hash(each for each in brought.model.state_dict().values() if isinstance(each, Tensor))

    def key_of(images: ImageSet) -> str:
        # The outputs on a few images stand for the model's code, which has no hash of its own.
        behaviour = _hash(forward(brought.model, images.images[:PROBE_IMAGES], ranks, features=True))
        return digest(weights, behaviour, images.fingerprint)

    def outputs_on(name: str, images: ImageSet) -> dict[str, Tensor]:
        def make() -> dict[str, Tensor]:
            found = forward(
                brought.model, images.images, ranks, features=True, description=f"Running the model on {name}"
            )
            return dict(zip(("features", "logits"), found, strict=True))

        return cache.get(f"shared-{key_of(images)}", make)

    def run(name: str, images: ImageSet) -> Outputs:
        with as_bad_input(f"the model on {name}"):
            found = outputs_on(name, images)
        features, logits = found["features"], found["logits"]
        check_logits(f"the model on {name}", logits)
        check_features(f"the model on {name}", features, len(logits))
        has_features.append(features.shape[1] > 0)
        return Outputs(logits, features if has_features[-1] else None, lambda: images.images)

    def part(name: str, images: ImageSet, **more: Any) -> Part:
        return Part(name=name, images=images.images, digests=images.digests, **more)

    has_features: list[bool] = []
    known = run(sets.source[0], source)
    check, training = check_brought(brought, source, known.logits, option_of, allow_weak=allow_weak), None
    if train and sets.train:
        with as_bad_input(f"--train {sets.train[0]}"):
            if not (order := named_order(check.classes, train.classes)):
                raise ValueError(f"it has classes that the model lacks, among {', '.join(train.classes[:12])}")
        training = part(
            sets.train[0], train, labels=renumbered(train.labels, train.classes, order) if train.classes else None
        )
    used = {
        "name": short_name(brought.config.name),
        "options": brought.config.options,
        "weights": brought.weights,
        "entry": brought.entry,
    }
    return Inputs(
        source=part(sets.source[0], source, outputs=known, labels=check.labels),
        targets=[
            part(name, images, outputs=run(name, images), origins=origins_of_set(images, shape))
            for name, images in targets.items()
        ],
        train=training,
        training_key=key_of(train) if train else "",
        check=check,
        has_features=all(has_features),
        model=brought.model,
        ranks=ranks,
        used=used | {"other_entries": brought.other_entries, "assumed": sorted(brought.assumed), **vars(brought.input)},
        warnings=[*brought.warnings, *reading_notes([source, *targets.values()])],
        doubts=brought.doubts,
        trained_on=_trials_training_set(brought.trial),
    )


def _hash(tensors: Iterable[Tensor]) -> str:
    total = hashlib.sha256()
    for tensor in tensors:
        total.update(tensor.dequantize().cpu().numpy().tobytes())
    return total.hexdigest()


def _trials_training_set(trial: TrialFolder | None) -> Part | None:
    """From the run's cache, if it is still there."""
    if trial is None:
        return None
    cache, fingerprint = Cache(trial.path.resolve().parents[1] / "cache"), read_config(trial.training).data.fingerprint
    if not cache.has_images(fingerprint):
        return None
    images = ImageSet(images=cache.images(fingerprint), labels=torch.empty(0), classes=())
    return Part(name="the trial's training set", digests=images.digests)
