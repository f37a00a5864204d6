"""The estimate and its interval. docs/witness.md has the method, and the results from which its constants come."""

import math

from torch import Tensor

from oodcast.estimators.base import Bounded, Estimator, Outputs, Source
from oodcast.estimators.witness import labelling, panel, pretrained, scratch  # noqa: F401 - all are part of its version

TARGET_IMAGES = 5000
DOUBT, WEAKNESS = 0.25, 0.3
"""Half the interval grows by these shares of the witnesses' doubt, and of the model's lead over them on the source."""
LEAST_CONFIDENCE = 0.55
LEAST_SPREAD = 0.2
WIDEST = 0.3


class Witness(Estimator):
    """The model's agreement with two witnesses, corrected by what that agreement misses on the source.

    One witness is a probe on a pretrained `backbone`, and the other a small net trained for `steps` on distorted
    source images. None or 0 leaves one out. Their labels for the target are refined by `rounds` of self-training.
    """

    name = "witness"
    needs = ("net",)

    def __init__(
        self,
        backbone: str | None = pretrained.BACKBONE,
        steps: int | None = None,
        rounds: int = 3,
        anchored: bool = True,
    ) -> None:
        self.backbone, self.rounds, self.anchored = backbone, rounds, anchored
        self.steps = scratch.STEPS if steps is None else steps
        if min(self.steps, rounds) < 0 or not (backbone or self.steps):
            raise ValueError("it needs a backbone or some steps, and no count may be below 0")
        extras = [f"the weights of {backbone}"] * bool(backbone) + ["a small net that it trains"] * bool(self.steps)
        self.extra = " and ".join(extras) + ". A sweep's trials share that work, and its seconds"

    def prepare(self) -> None:
        if self.backbone:
            pretrained.load(self.backbone)

    def fit(self, source: Source) -> None:
        channels = source.rows(slice(1)).images.shape[1]
        if self.backbone and channels not in (1, 3):
            raise ValueError(f"its backbone cannot read {channels} channels; witness_scratch can")
        self.panel = panel.Panel(source, self.backbone, self.steps, self.rounds)
        anchors, found = self.panel.anchors, self.panel.on_anchors()
        labels, self.spread = found["labels"], found["spread"]
        correct, agrees = source.correct[:anchors], source.logits[:anchors].argmax(1) == labels
        self.accuracy, self.agreement = _share(correct), _share(agrees)
        self.witness_accuracy = _share(source.labels[:anchors] == labels)
        self.gap_variance = ((correct != agrees).sum().item() + 1) / anchors**2

    def predict(self, target: Outputs) -> Bounded:
        sample = target.rows(slice(max(TARGET_IMAGES, panel.PER_CLASS * self.panel.classes)))
        found, chance = self.panel.on(sample.images), 1 / self.panel.classes
        agreement, confidence = _share(sample.logits.argmax(1) == found["labels"]), found["confidence"].item()
        # The correction fades as the agreement falls to chance.
        kept = min(1, max(0, agreement - chance) / max(self.agreement - chance, 1e-9))
        accuracy = min(1, max(0, agreement + self.anchored * kept * (self.accuracy - self.agreement)))

        count = len(sample) + 4  # Two more hits and misses, so that a few images never look certain.
        smoothed = (accuracy * len(sample) + 2) / count
        noise = 1.645 * math.sqrt(smoothed * (1 - smoothed) / count + self.gap_variance)
        unsure = f"the witnesses are only {confidence:.0%} sure of these images"
        weak = f"on the source the witnesses reach {self.witness_accuracy:.0%}, and the model {self.accuracy:.0%}"
        sureness = (confidence - chance) / (1 - chance)
        causes = {
            "there are too few images": noise,
            unsure: WIDEST if sureness < LEAST_CONFIDENCE else DOUBT * (1 - confidence),
            weak: WEAKNESS * max(0, self.accuracy - self.witness_accuracy),
        }
        half = sum(causes.values())
        doubt = max(causes, key=causes.__getitem__) if 2 * half > WIDEST else ""
        # Images of one class also look alike, but the witnesses are sure of those. Noise is both alike and unsure.
        if (found["spread"] * max(sureness, LEAST_CONFIDENCE) < LEAST_SPREAD * self.spread).all():
            return Bounded(accuracy, 0, 1, "the witnesses cannot tell these images apart")
        return Bounded(accuracy, max(0, accuracy - half), min(1, accuracy + half), doubt)


class ScratchWitness(Witness):
    """With no outside weights."""

    name = "witness_scratch"

    def __init__(self, steps: int | None = None, rounds: int = 3, anchored: bool = True) -> None:
        super().__init__(None, steps, rounds, anchored)


def _share(flags: Tensor) -> float:
    return flags.double().mean().item()
