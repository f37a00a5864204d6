"""The witnesses of one source. Nothing here depends on the model, so a sweep pays for it once."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from oodcast.estimators.base import Source
from oodcast.estimators.witness import labelling, pretrained, scratch
from oodcast.estimators.witness.labelling import GAIN, Ridge, WitnessOutputs, centred, fitted_temperature

ANCHORS = 500
PROBE_IMAGES, SCRATCH_IMAGES = 1000, 6000
PER_CLASS = 10
"""With many classes, each budget of images grows to this many a class."""


def fingerprint(*parts: Tensor | ModuleType | Path | str | int | None) -> str:
    """Of tensors, of the code of modules, and of plain values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(repr(part.shape).encode())
            digest.update(part.contiguous().numpy().data)
        else:
            file = Path(str(part.__file__)) if isinstance(part, ModuleType) else part
            digest.update(file.read_bytes() if isinstance(file, Path) else repr(part).encode())
    return digest.hexdigest()


class Panel:
    """The first source images are anchors, which each witness labels without having seen their labels."""

    def __init__(self, source: Source, backbone: str | None, steps: int, rounds: int) -> None:
        self.net, self.backbone, self.steps, self.rounds = source.net, backbone, steps, rounds
        self.classes = source.logits.shape[1]
        most = max(SCRATCH_IMAGES, PER_CLASS * self.classes) + ANCHORS
        parts = [(source.rows(slice(most)).images, source.labels[:most])]
        if self.net.has_training_data and len(source) < most:
            parts.append(self.net.training_data(most - len(source)))
        self.images, self.labels = (torch.cat(each) for each in zip(*parts, strict=True))
        self.anchors = min(ANCHORS, len(source), len(self.labels) // 2)
        if not self.anchors:
            raise ValueError("the witnesses need at least 2 labelled images")
        code = (Path(__file__), pretrained, scratch, labelling)
        self.key = fingerprint(self.images, self.labels, self.anchors, self.classes, backbone, steps, rounds, *code)

    def on_anchors(self) -> dict[str, Tensor]:
        return self.net.shared(
            self.key, lambda: labelling.pseudo_labels([each for each, _ in self._witnesses], self.rounds)
        )

    def on(self, images: Tensor) -> dict[str, Tensor]:
        def make() -> dict[str, Tensor]:
            return labelling.pseudo_labels([outputs_on(images) for _, outputs_on in self._witnesses], self.rounds)

        return self.net.shared(fingerprint(self.key, images), make)

    @cached_property
    def _witnesses(self) -> list[tuple[WitnessOutputs, Callable[[Tensor], WitnessOutputs]]]:
        """What each says on the anchors, and how to ask it about other images."""
        return [*([self._probe(self.backbone)] if self.backbone else []), *([self._small_net()] if self.steps else [])]

    def _probe(self, backbone: str) -> tuple[WitnessOutputs, Callable[[Tensor], WitnessOutputs]]:
        def features(images: Tensor) -> Tensor:
            key, device = fingerprint(images, backbone, pretrained), self.net.device
            return self.net.shared(key, lambda: {"features": pretrained.features(backbone, images, device)})["features"]

        count = max(PROBE_IMAGES, PER_CLASS * self.classes)
        known, labels = features(self.images[:count]), self.labels[:count]
        weights, left_out = Ridge(centred(known)).fit(GAIN * (one_hot(labels, self.classes) - 1 / self.classes))
        temperature = fitted_temperature(left_out, labels)

        def outputs_on(images: Tensor) -> WitnessOutputs:
            # The source's mean, since the target's own would erase a change of class balance.
            found = features(images)
            return WitnessOutputs(found, normalize(found - known.mean(0)) @ weights / temperature)

        return WitnessOutputs(known[: self.anchors], left_out[: self.anchors] / temperature), outputs_on

    def _small_net(self) -> tuple[WitnessOutputs, Callable[[Tensor], WitnessOutputs]]:
        rows = slice(self.anchors, self.anchors + max(SCRATCH_IMAGES, PER_CLASS * self.classes))
        given = self.images[rows], self.labels[rows], self.classes, self.steps
        net = scratch.small_net(self.images.shape[1], self.classes)
        net.load_state_dict(self.net.shared(fingerprint(*given, scratch), lambda: scratch.train(*given)))
        features, logits = scratch.outputs(net, self.images[: self.anchors])
        temperature = fitted_temperature(logits, self.labels[: self.anchors])

        def outputs_on(images: Tensor) -> WitnessOutputs:
            found = scratch.outputs(net, images)
            return WitnessOutputs(found[0], found[1] / temperature)

        return WitnessOutputs(features, logits / temperature), outputs_on
