"""Average thresholded confidence, from "Leveraging Unlabeled Data to Predict Out-of-Distribution Performance"."""

import math

import torch
from torch import Tensor

from oodcast.estimators.base import Estimator, Outputs, Source


class Threshold:
    """The score below which lie as many source samples as there are source errors.

    It is midway between two neighbouring scores, and a perfect source has none. Samples that tie with it pass
    in part, so the source always gets exactly its own accuracy.
    """

    def __init__(self, scores: Tensor, correct: Tensor) -> None:
        errors, ordered = int((~correct).sum()), scores.sort().values
        self.value, self.tie = -math.inf if not errors else math.inf, 0.0
        if 0 < errors < len(scores):
            self.value = ordered[errors - 1 : errors + 1].mean().item()
            self.tie = (int((scores <= self.value).sum()) - errors) / max(1, int((scores == self.value).sum()))

    def passes(self, scores: Tensor) -> Tensor:
        return (scores > self.value).double() + self.tie * (scores == self.value).double()


class ThresholdedConfidence(Estimator):
    """The share of target samples whose largest probability is above the `Threshold`, taken in log-odds."""

    name = "atc_mc"

    def scores(self, outputs: Outputs) -> Tensor:
        return outputs.log_odds

    def fit(self, source: Source) -> None:
        self.threshold = Threshold(self.scores(source), source.correct)

    def predict(self, target: Outputs) -> float:
        return self.threshold.passes(self.scores(target)).mean().item()


class ThresholdedEntropy(ThresholdedConfidence):
    """The same with the negative entropy as the score."""

    name = "atc_ne"

    def scores(self, outputs: Outputs) -> Tensor:
        return -outputs.entropy


class DistanceChecked(ThresholdedConfidence):
    """`atc_mc`, but a sample fails if its mean distance to its nearest training features is unusually large.

    The limit is the 99th percentile on the source: of the predicted class where that has 20 source samples, and
    else of all. From "Distance Matters For Improving Performance Estimation Under Covariate Shift".
    """

    name = "atc_dist"
    needs = ("features", "training_data")

    def __init__(self, neighbours: int = 25, training_images: int = 50_000) -> None:
        self.neighbours, self.training_images = neighbours, training_images
        self.reduced = f"{training_images:,} of 50,000 training images" if training_images < 50_000 else ""

    def fit(self, source: Source) -> None:
        super().fit(source)
        self.known = source.net.training_outputs(self.training_images).features
        distances = self._distances(source)
        by_class = [distances[source.labels == label] for label in range(source.logits.shape[1])]
        self.limits = torch.stack([(own if len(own) >= 20 else distances).quantile(0.99) for own in by_class])

    def predict(self, target: Outputs) -> float:
        near = self._distances(target) <= self.limits[target.logits.argmax(1)]
        return (self.threshold.passes(self.scores(target)) * near).mean().item()

    def _distances(self, outputs: Outputs) -> Tensor:
        count = min(self.neighbours, len(self.known))
        blocks = (torch.cdist(block, self.known) for block in outputs.features.split(512))
        return torch.cat([block.topk(count, largest=False).values.mean(1) for block in blocks])
