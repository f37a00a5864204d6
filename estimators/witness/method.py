"""The estimator: it asks the witnesses about a target, and compares their answers with the model's."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import normalize

from oodcast.estimators.base import Bounded, Estimator, Outputs, Source
from oodcast.estimators.recentred import Recentred
from oodcast.estimators.witness import panel, pretrained, scratch
from oodcast.estimators.witness.evidence import WITH_BACKBONES, WITHOUT_BACKBONES, Evidence

TARGET_IMAGES = 5000
LEAST_SPREAD = 0.2
LEAST_SURENESS = 0.55
LEAST_CHANCE = 1e-6


class Witness(Estimator):
    """The model's agreement with independent witnesses.

    There is a probe on each pretrained `backbone`, and a small net trained for `steps` on distorted source images.
    None or 0 leaves those out. Their labels for the target are refined by `rounds` of self-training. Unless it is
    `anchored`, nothing is corrected by how the model and the witnesses compare on the source.
    """

    name = "witness"
    needs = ("net",)
    developed_on_test = True
    allows_for_class_balance = True

    def __init__(
        self,
        backbone: str | Sequence[str] | None = pretrained.BACKBONES,
        steps: int | None = None,
        rounds: int = 1,
        anchored: bool = True,
    ) -> None:
        names = [backbone] if isinstance(backbone, str) else backbone or []
        self.backbones, self.rounds, self.anchored = [name for name in names if name], rounds, anchored
        self.steps = scratch.STEPS if steps is None else steps
        if min(self.steps, rounds) < 0 or not (self.backbones or self.steps):
            raise ValueError("it needs a backbone or some steps, and no count may be below 0")
        self.constants = WITH_BACKBONES if self.backbones else WITHOUT_BACKBONES
        extras = [f"the weights of {name}" for name in self.backbones]
        if self.steps:
            extras.append("a small net that it trains")
        self.extra = " and ".join(extras) + ". Its seconds leave out whatever of that work was already cached"

    def prepare(self) -> None:
        for name in self.backbones:
            pretrained.load(name)
            # The weights in a folder may have been replaced since this process last read them.
            if pretrained.identity(name) != pretrained.identity.__wrapped__(name):
                pretrained.identity.cache_clear()
                pretrained.load.cache_clear()
                pretrained.load(name)

    def fit(self, source: Source) -> None:
        channels = source.rows(slice(1)).images.shape[1]
        if self.backbones and channels not in (1, 3):
            raise ValueError(f"its backbone cannot read {channels} channels; witness_scratch can")
        self.panel, self.from_logits = panel.Panel(source, self.backbones, self.steps, self.rounds), Recentred()
        self.from_logits.fit(source)
        anchors, probabilities = self.panel.anchors, self.panel.on_anchors()
        predicted, correct = source.logits[:anchors].argmax(1), source.correct[:anchors]
        agrees, accuracy = probabilities.argmax(1) == predicted, _mean(correct)
        self.source_variance = ((correct != agrees).sum().item() + 1) / anchors**2
        self.confidence, self.correction, self.shortfall = _mean(probabilities.amax(1)), 1.0, 0.0
        if self.anchored and correct.any():
            self.correction = accuracy / max(_mean(agrees), 1 / anchors)
            self.shortfall = max(0, 1 - _credit(probabilities, predicted) / accuracy)

    def evidence(self, target: Outputs) -> Evidence:
        sample = self._sample(target)
        found, predicted = self.panel.on(sample.images), sample.logits.argmax(1)
        # Images of one class also look alike, but the witnesses are sure of those. Noise is both alike and unsure.
        chance = 1 / self.panel.classes
        sureness = (_mean(found["raw"].amax(1)) - chance) / (1 - chance)
        return Evidence(
            agreement=min(1, self.correction * _mean(found["centred"].argmax(1) == predicted)),
            raw=_credit(found["raw"], predicted),
            centred=_credit(found["centred"], predicted),
            refined=_credit(found["refined"], predicted),
            shift=found["shift"].item(),
            lost_confidence=max(0, 1 - _mean(found["centred"].amax(1)) / self.confidence),
            shortfall=self.shortfall,
            source_variance=self.source_variance,
            images=len(sample),
            distinct=bool((found["spread"] * max(sureness, LEAST_SURENESS) >= LEAST_SPREAD).any()),
            logits=self.from_logits.read(sample),
        )

    def predict(self, target: Outputs) -> Bounded:
        return self.evidence(target).answer(self.constants)

    def probabilities(self, target: Outputs) -> Tensor:
        """Of each image's true class. For the images that the witnesses do not read, they come from the logits."""
        sample, evidence, chances = self._sample(target), self.evidence(target), self.from_logits.probabilities(target)
        found = self.panel.on(sample.images)
        ours = found["centred"].lerp(found["refined"], self.constants.refined_weight * evidence.shift)
        theirs = (chances[: len(sample)] + LEAST_CHANCE) ** evidence.logit_weight(self.constants)
        chances[: len(sample)] = normalize((ours + LEAST_CHANCE) * theirs, p=1)
        return chances

    def _sample(self, target: Outputs) -> Outputs:
        return target.rows(slice(max(TARGET_IMAGES, panel.PER_CLASS * self.panel.classes)))


class ScratchWitness(Witness):
    """With no outside weights."""

    name = "witness_scratch"

    def __init__(self, steps: int | None = None, rounds: int = 1, anchored: bool = True) -> None:
        super().__init__(None, steps, rounds, anchored)


def _mean(values: Tensor) -> float:
    return values.double().mean().item()


def _credit(probabilities: Tensor, classes: Tensor) -> float:
    """The mean probability of each row's class."""
    return _mean(probabilities.gather(1, classes[:, None]))
