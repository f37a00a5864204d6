"""The witnesses of one source. Nothing here depends on the model, so a sweep pays for it once."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor

from oodcast.estimators import recentred
from oodcast.estimators.base import Source
from oodcast.estimators.witness import labelling, pretrained, scratch
from oodcast.estimators.witness.labelling import Classifier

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

    def __init__(self, source: Source, backbones: Sequence[str], steps: int, rounds: int) -> None:
        self.net, self.backbones, self.steps, self.rounds = source.net, backbones, steps, rounds
        self.classes = source.logits.shape[1]
        most = max(SCRATCH_IMAGES, PER_CLASS * self.classes) + ANCHORS
        parts = [(source.rows(slice(most)).images, source.labels[:most])]
        if self.net.has_training_data and len(source) < most:
            parts.append(self.net.training_data(most - len(source)))
        self.images, self.labels = (torch.cat(each) for each in zip(*parts, strict=True))
        self.anchors = min(ANCHORS, len(source), len(self.labels) // 2)
        if not self.anchors:
            raise ValueError("the witnesses need at least 2 labelled images")
        code = (Path(__file__), pretrained, scratch, labelling, recentred)
        weights = map(pretrained.identity, backbones)
        self.key = fingerprint(self.images, self.labels, self.anchors, self.classes, *weights, steps, rounds, *code)

    def on_anchors(self) -> Tensor:
        """The panel's probabilities."""
        return self._calibration["probabilities"]

    def on(self, images: Tensor) -> dict[str, Tensor]:
        """The panel's `labelling.opinions`."""

        def make() -> dict[str, Tensor]:
            witnesses = [witness for witness, _ in self._witnesses]
            features = [features_of(images) for _, features_of in self._witnesses]
            return labelling.opinions(witnesses, features, self._calibration["temperature"].item(), self.rounds)

        return self.net.shared(fingerprint(self.key, images), make)

    @cached_property
    def _calibration(self) -> dict[str, Tensor]:
        def make() -> dict[str, Tensor]:
            logits, _ = labelling.pooled([witness.held_out[: self.anchors] for witness, _ in self._witnesses])
            temperature = labelling.fitted_temperature(logits, self.labels[: self.anchors])
            return {"probabilities": (logits / temperature).softmax(1), "temperature": torch.tensor(temperature)}

        return self.net.shared(self.key, make)

    @cached_property
    def _witnesses(self) -> list[tuple[Classifier, Callable[[Tensor], Tensor]]]:
        """Each with the function that gives its features."""
        witnesses = [self._probe(backbone) for backbone in self.backbones]
        if self.steps:
            witnesses.append(self._small_net())
        return witnesses

    def _probe(self, backbone: str) -> tuple[Classifier, Callable[[Tensor], Tensor]]:
        def features(images: Tensor) -> Tensor:
            key, device = fingerprint(images, pretrained.identity(backbone), pretrained), self.net.device
            return self.net.shared(key, lambda: {"features": pretrained.features(backbone, images, device)})["features"]

        count = max(PROBE_IMAGES, PER_CLASS * self.classes)
        return labelling.probe(features(self.images[:count]), self.labels[:count], self.classes), features

    def _small_net(self) -> tuple[Classifier, Callable[[Tensor], Tensor]]:
        rows = slice(self.anchors, self.anchors + max(SCRATCH_IMAGES, PER_CLASS * self.classes))
        given, device = (self.images[rows], self.labels[rows], self.classes, self.steps), self.net.device
        net = scratch.small_net(self.images.shape[1], self.classes).requires_grad_(False)
        net.load_state_dict(self.net.shared(fingerprint(*given, scratch), lambda: scratch.train(*given, device)))
        head, features = net.pop(-1), partial(scratch.features, net, device=device)
        known = features(self.images[: self.anchors])
        return labelling.calibrated(known, self.labels[: self.anchors], head(known), head), features
