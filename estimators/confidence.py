"""Estimates read straight from the softmax."""

import math

import torch

from oodcast.estimators.base import Estimator, Outputs, Score, Source


class SourceAccuracy(Estimator):
    """The accuracy on the source, whatever the target: the floor that an estimator has to beat."""

    name = "source_accuracy"

    def fit(self, source: Source) -> None:
        self.accuracy = source.accuracy

    def predict(self, target: Outputs) -> float:
        return self.accuracy


class AverageConfidence(Estimator):
    """The mean of the largest probability."""

    name = "ac"

    def predict(self, target: Outputs) -> float:
        return target.confidence.mean().item()


class DifferenceOfConfidence(Estimator):
    """Source accuracy, plus the target's mean confidence, less the source's.

    From "Predicting with Confidence on Unseen Distributions", without its regression.
    """

    name = "doc"

    def fit(self, source: Source) -> None:
        self.gap = source.confidence.mean().item() - source.accuracy

    def predict(self, target: Outputs) -> float:
        return target.confidence.mean().item() - self.gap


class DifferenceOfEntropy(Score):
    """The source's mean entropy less the target's, from "Predicting with Confidence on Unseen Distributions"."""

    name = "doe"

    def fit(self, source: Source) -> None:
        self.entropy = source.entropy.mean().item()

    def score(self, subset: Outputs) -> list[float]:
        return [self.entropy - subset.entropy.mean().item()]


class LowEntropy(Estimator):
    """The share of samples whose entropy, divided by log C, is below a threshold."""

    def __init__(self, threshold: float) -> None:
        self.name = f"entropy_{threshold}"
        self.threshold = threshold

    def predict(self, target: Outputs) -> float:
        return (target.entropy < self.threshold * math.log(target.logits.shape[1])).double().mean().item()


class NuclearNorm(Estimator):
    """The sum of the singular values of the n x C probabilities, divided by sqrt(n min(n, C)).

    From "Confidence and Dispersity Speak", with no temperature.
    """

    name = "nuclear"
    assumes_class_balance = True

    def predict(self, target: Outputs) -> float:
        p = target.probabilities
        gram = p.T @ p if len(p) >= p.shape[1] else p @ p.T
        total: float = torch.linalg.eigvalsh(gram).clamp_min(0).sqrt().sum().item()
        return total / math.sqrt(len(p) * len(gram))


class SoftmaxCorrelation(Score):
    """The cosine between P^T P / n and diag(1 / C), where P is the n x C probabilities.

    From "What Does Softmax Probability Tell Us about Classifiers Ranking Across Diverse Test Conditions?", with
    a uniform class prior.
    """

    name = "softmax_corr"
    assumes_class_balance = True

    def score(self, subset: Outputs) -> list[float]:
        gram = subset.probabilities.T @ subset.probabilities
        return [(gram.trace() / (gram.norm() * math.sqrt(len(gram)))).item()]
