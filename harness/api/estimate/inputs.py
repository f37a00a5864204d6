"""One model with its source and targets, whichever form they came in."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.datasets import Images
from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.origins import Origins
from oodcast.harness.plan.sets import overlap_text
from oodcast.harness.runtime.context import Sets
from oodcast.harness.runtime.nets import CPU
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.model import ModelUnderTest
from oodcast.harness.score.source_check import SourceCheck
from oodcast.harness.spec.plan import SetInfo
from oodcast.models import Classifier

MOST_OVERLAP = 0.05
"""If more of the source than this was trained on, the estimate is doubted."""


@dataclass(frozen=True, kw_only=True)
class Part:
    """The source, a target or the training data."""

    name: str
    outputs: Outputs | None = None
    """Only the training data may lack them, if it has `images`."""
    images: Images | None = None
    labels: Tensor | None = None
    digests: NDArray[np.int64] | None = None
    """A hash of each image, if images can be told apart."""
    origins: Origins | None = None
    """Every target has them."""

    def info(self, key: str) -> SetInfo:
        rows = self.images if self.outputs is None else self.outputs
        assert rows is not None
        return SetInfo(name=self.name, fingerprint=key, images=len(rows), labelled=self.labels is not None)

    def shared_with(self, other: Part | None) -> int:
        if other is None or self.digests is None or other.digests is None:
            return 0
        return int(np.isin(self.digests, other.digests).sum())


@dataclass(frozen=True, kw_only=True)
class Inputs:
    source: Part
    targets: list[Part]
    train: Part | None = None
    training_key: str = ""
    trained_on: Part | None = None
    """Images that the model is known to have been trained on, if there is no `train`."""
    check: SourceCheck
    has_features: bool
    model: Classifier | None = None
    """With it, the parts have their images."""
    ranks: Ranks = field(default_factory=lambda: Ranks(CPU))
    used: dict[str, Any] = field(default_factory=dict)
    """How the model was run, for the answer."""
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def under_test(self) -> tuple[ModelUnderTest, SetInfo, list[SetInfo]]:
        """With the source and the targets as `score_model` refers to them."""
        targets = {f"target {place}": each for place, each in enumerate(self.targets)}
        parts = {"source": self.source, **targets} | ({"train": self.train} if self.train else {})
        infos = {key: part.info(key) for key, part in parts.items()}
        images = {key: part.images for key, part in parts.items() if part.images is not None}

        def labels(key: str) -> Tensor:
            known = parts[key].labels
            return torch.zeros(infos[key].images, dtype=torch.int64) if known is None else known

        available = {"logits": True, "features": self.has_features, "net": self.model, "training_data": self.train}
        model = self.model
        under_test = ModelUnderTest(
            sets=Sets(images.__getitem__, labels),
            ranks=self.ranks,
            supplies=frozenset(need for need, has in available.items() if has),
            load=None if model is None else lambda: model,
            train=infos.get("train"),
            training_key=self.training_key,
            given={key: part.outputs for key, part in parts.items() if part.outputs is not None},
        )
        return under_test, infos["source"], [infos[key] for key in targets]

    def overlap(self, target: Part) -> tuple[list[str], list[str]]:
        """Warnings of images that two sets share, and a doubt if that flatters the source."""
        pairs = [(each, self.train or self.trained_on, "trained on") for each in (self.source, target)]
        warnings, doubts = [], []
        for part, other, role in [*pairs, (target, self.source, "in the source")]:
            if shared := part.shared_with(other):
                count = part.info("").images
                warnings.append(overlap_text(shared, count, part.name, role))
                if part is self.source and shared > MOST_OVERLAP * count:
                    doubts.append("the source has images that were also trained on, so its accuracy is too high")
        return warnings, doubts


def shuffle(count: int) -> Tensor:
    """Rows may come sorted by class, and an estimator that takes the first of them must get a fair sample."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))


def option_of(setting: str) -> str:
    return "--input-size" if setting == "size" else f"--{setting.replace('_', '-')}"
