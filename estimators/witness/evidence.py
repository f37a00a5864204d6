"""From what the witnesses and the logits say to an estimate and its interval. docs/witness.md gives the reasons."""

from dataclasses import dataclass, field

from oodcast.estimators import recentred
from oodcast.estimators.base import Bounded
from oodcast.estimators.intervals import TOO_FEW, sampling_error, share_variance, weighted, with_interval

MOST_LOST_CONFIDENCE = 0.25


@dataclass(frozen=True, kw_only=True)
class Constants:
    """`python -m benchmarks.left_out` fits them."""

    refined_weight: float = 0.75
    """The weight of the self-trained opinion on a target that has fully shifted."""
    weakness_scale: float = 0.2
    """At this weakness of the witnesses, they and the logits have equal weight."""
    widths: tuple[float, ...] = (1.0, 0.1, 0.33)
    """The weights of `Evidence.risks` in half the interval."""
    of_logits: recentred.Constants = field(default_factory=recentred.Constants)


WITH_BACKBONES = Constants()
WITHOUT_BACKBONES = Constants(widths=(1.07, 0.0, 0.54))


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What is measured on a target. No fitted constant enters it."""

    agreement: float
    """The share of images on which the model and the centred panel agree, corrected by what it misses on the source."""
    raw: float
    """This and the next two are the mean probability that one of the panel's opinions gives to the model's answers."""
    centred: float
    refined: float
    shift: float
    lost_confidence: float
    """The share of its confidence on the source that the centred panel has lost."""
    shortfall: float
    """The share of the model's source accuracy that the panel's probabilities fail to credit."""
    source_variance: float
    images: int
    distinct: bool
    """Whether the witnesses can tell the images apart."""
    logits: recentred.Readings

    def of_witnesses(self, constants: Constants) -> float:
        return self.agreement + constants.refined_weight * self.shift * (self.refined - self.agreement)

    @property
    def strain(self) -> float:
        """From 0, if the witnesses find these images like the source's, to 1."""
        return min(1, max(self.shift, self.lost_confidence / MOST_LOST_CONFIDENCE))

    def logit_weight(self, constants: Constants) -> float:
        """Weak witnesses under strain may disagree with the model through their own fault."""
        weakness = self.shortfall * max(self.shortfall, self.strain)
        return weakness**2 / (weakness**2 + constants.weakness_scale**2)

    def accuracy(self, constants: Constants) -> float:
        weight = self.logit_weight(constants)
        return (1 - weight) * self.of_witnesses(constants) + weight * self.logits.accuracy(constants.of_logits)

    def noise(self, constants: Constants) -> float:
        on_target = share_variance(self.accuracy(constants), self.images)
        return sampling_error(on_target + (1 - self.shift) * self.source_variance)

    def risks(self, constants: Constants) -> dict[str, float]:
        ours, theirs = self.of_witnesses(constants), self.logits.accuracy(constants.of_logits)
        balance = f"it assumes the source's class balance, without which the witnesses say {self.raw:.0%}"
        unsettled = f"self-training moves the witnesses' answer from {self.agreement:.0%} to {self.refined:.0%}"
        apart = f"the witnesses say {ours:.0%}, and the model's own outputs {theirs:.0%}"
        return {
            balance: abs(self.raw - self.centred),
            unsettled: self.shift * abs(self.refined - self.agreement),
            apart: max(self.strain, self.logits.shift(constants.of_logits)) * abs(ours - theirs),
        }

    def from_logits(self, constants: Constants) -> float:
        """The part of half the interval that comes with the logits' share in the estimate."""
        risks = weighted(self.logits.risks(constants.of_logits), constants.of_logits.widths)
        return self.logit_weight(constants) * sum(risks.values())

    def answer(self, constants: Constants) -> Bounded:
        accuracy = min(1, self.accuracy(constants))
        if not self.distinct:
            return Bounded(accuracy, 0, 1, "the witnesses cannot tell these images apart")
        weak = "the witnesses are weaker than the model on the source, so it rests on the model's own outputs"
        causes = {TOO_FEW: self.noise(constants), weak: self.from_logits(constants)}
        return with_interval(accuracy, causes | weighted(self.risks(constants), constants.widths))
