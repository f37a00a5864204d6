"""Estimates read straight from the softmax."""

import math

import torch

from oodcast.estimators.base import Estimator, Outputs, Source


class AverageConfidence(Estimator):
    """The mean of the largest probability."""

    name = "ac"

    def predict(self, target: Outputs) -> float:
        return target.confidence.mean().item()


class DifferenceOfConfidence(Estimator):
    """Source accuracy, plus the target's mean confidence, less the source's."""

    name = "doc"

    def fit(self, source: Source) -> None:
        self.gap = source.confidence.mean().item() - source.accuracy

    def predict(self, target: Outputs) -> float:
        return target.confidence.mean().item() - self.gap


class LowEntropy(Estimator):
    """The share of samples whose entropy, divided by log C, is below a threshold."""

    def __init__(self, threshold: float) -> None:
        self.name = f"entropy_{threshold}"
        self.threshold = threshold

    def predict(self, target: Outputs) -> float:
        return (target.entropy < self.threshold * math.log(target.logits.shape[1])).double().mean().item()


class NuclearNorm(Estimator):
    """The sum of the singular values of the n x C probabilities, divided by sqrt(n min(n, C))."""

    name = "nuclear"

    def predict(self, target: Outputs) -> float:
        p = target.probabilities
        gram = p.T @ p if len(p) >= p.shape[1] else p @ p.T
        total: float = torch.linalg.eigvalsh(gram).clamp_min(0).sqrt().sum().item()
        return total / math.sqrt(len(p) * len(gram))
