"""How far apart the predicted classes lie."""

import math

from oodcast.estimators.base import Outputs, Score

FLOOR = 1e-12


class Dispersion(Score):
    """log(sum over predicted classes of n_k |m_k - m|^2 / (K - 1)), on penultimate features.

    From "On the Importance of Feature Separability in Predicting Out-Of-Distribution Error". With one predicted
    class there is no spread between classes. The score is then that of classes drawn at random, which is the
    logarithm of the total variance: a collapsed meta-set gives a low score, and no error or outlier.
    """

    name = "dispersion"
    needs = ("features",)

    def score(self, subset: Outputs) -> list[float]:
        centred = subset.features.double() - subset.features.double().mean(0)
        _, group, counts = subset.logits.argmax(1).unique(return_inverse=True, return_counts=True)
        sums = centred.new_zeros(len(counts), centred.shape[1]).index_add_(0, group, centred)
        if len(counts) == 1:
            spread = centred.square().sum() / max(1, len(subset) - 1)
        else:
            spread = (sums.square().sum(1) / counts).sum() / (len(counts) - 1)
        return [math.log(max(spread.item(), FLOOR))]
