"""Confidence optimal transport."""

from importlib import import_module

import numpy as np
from torch import Tensor

from oodcast.estimators.base import Estimator, Outputs, Source


def transport_cost(probabilities: Tensor, class_shares: Tensor) -> float:
    """The least mean cost of sending n predictions to one-hot labels in the given proportions.

    Half the L1 distance from p to the one-hot label k is 1 - p_k. Labels of one class are alike, so the
    n x C problem solved here has the optimum of the n x n one.
    """
    import ot  # slow to import, and nothing else needs it

    present = class_shares > 0
    cost = np.ascontiguousarray(1 - probabilities[:, present].cpu().numpy())
    mass = np.full(len(cost), 1 / len(cost))
    # The default cap on iterations would return a plan that is not optimal.
    return float(ot.emd2(mass, class_shares[present].cpu().numpy(), cost, numItermax=2**31 - 1))


class ConfidenceTransport(Estimator):
    """1 less the cost of transporting the predictions to the source's label distribution."""

    name = "cot"

    def __init__(self) -> None:
        import_module("ot")  # here, so that the import is not timed as part of the first estimate

    def fit(self, source: Source) -> None:
        self.class_shares = source.labels.bincount(minlength=source.logits.shape[1]).double() / len(source)

    def predict(self, target: Outputs) -> float:
        return 1 - transport_cost(target.probabilities, self.class_shares)


class ConfidenceTransportGap(ConfidenceTransport):
    """`cot`, less the amount by which the source's mean confidence exceeds its accuracy.

    The form in "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
    """

    name = "cot_gap"

    def fit(self, source: Source) -> None:
        super().fit(source)
        self.gap = source.confidence.mean().item() - source.accuracy

    def predict(self, target: Outputs) -> float:
        return super().predict(target) - self.gap
