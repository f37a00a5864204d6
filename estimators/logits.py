"""Scores of the logits themselves."""

import math

from oodcast.estimators.base import Outputs, Score, Source


class MatrixNorm(Score):
    """mean(Q^4)^(1/4).

    From "MaNo: Exploiting Matrix Norm for Unsupervised Accuracy Estimation Under Distribution Shifts".
    Q is the softmax if mean(logsumexp z - mean z) is above 5. Otherwise it is 1 + z + z^2 / 2, less each row's
    least value, with rows that sum to 1. The choice is made once, on the source, so that scores stay comparable.
    """

    name = "mano"

    def fit(self, source: Source) -> None:
        self.use_softmax = bool(-source.log_probabilities.mean() > 5)

    def score(self, subset: Outputs) -> list[float]:
        q = subset.probabilities
        if not self.use_softmax:
            z = subset.logits.double()
            q = 1 + z + z.square() / 2
            q = q - q.amin(1, keepdim=True)
            q = (q / q.sum(1, keepdim=True)).nan_to_num(1 / q.shape[1])  # A row of equal values is uniform.
        return [q.pow(4).mean().item() ** 0.25]


class MetaDistributionEnergy(Score):
    """logsumexp(E) - mean(E) - log n over the samples' energies E = -logsumexp z.

    From "Energy-based Automated Model Evaluation". Taking off log n leaves the part that does not depend on size.
    """

    name = "mde"

    def score(self, subset: Outputs) -> list[float]:
        energy = -subset.logits.double().logsumexp(1)
        return [(energy.logsumexp(0) - energy.mean()).item() - math.log(len(subset))]
