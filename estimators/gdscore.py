"""The size of a cross-entropy gradient towards pseudo-labels."""

import torch
from torch.nn.functional import one_hot

from oodcast.estimators.base import Outputs, Score


class GradientScore(Score):
    """The mean, over batches of 128, of (sum |G|^0.3)^(1/0.3), where G is the gradient of the last weight.

    The label is the prediction where its probability is at least 1/2, and else random. From "Leveraging Gradients
    for Unsupervised Accuracy Estimation under Distribution Shift", but in eval mode: that paper's code lets batch
    norm adapt to the target.
    """

    name = "gdscore"
    needs = ("features",)

    def score(self, subset: Outputs) -> list[float]:
        count, classes = subset.logits.shape
        guesses = torch.randint(classes, (count,), generator=torch.Generator().manual_seed(0))
        labels = torch.where(subset.confidence >= 0.5, subset.logits.argmax(1), guesses)
        errors = subset.probabilities - one_hot(labels, classes)
        batches = zip(errors.split(128), subset.features.double().split(128), strict=True)
        norms = [torch.linalg.vector_norm(error.T @ features / len(error), 0.3) for error, features in batches]
        return [torch.stack(norms).mean().item()]
