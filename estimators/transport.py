"""From "Characterizing Out-of-Distribution Error via Optimal Transport"."""

from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from oodcast.estimators.base import Estimator, Outputs, Source
from oodcast.estimators.thresholds import Threshold


def transport(probabilities: Tensor, class_mass: Tensor) -> tuple[Tensor, Tensor]:
    """The cheapest plan that sends each prediction, of mass 1, to one-hot labels, and the n x C costs.

    Half the L1 distance from p to the one-hot label k is 1 - p_k. Labels of one class are alike, so the
    n x C problem solved here has the optimum of the n x n one.
    """
    import ot  # slow to import, and nothing else needs it

    present = class_mass > 0
    cost = (1 - probabilities[:, present]).contiguous()
    # The default cap on iterations would return a plan that is not optimal.
    plan = ot.emd(np.ones(len(cost)), class_mass[present].numpy(), cost.numpy(), numItermax=2**31 - 1)
    return torch.from_numpy(plan), cost


def transport_cost(probabilities: Tensor, class_shares: Tensor) -> float:
    plan, cost = transport(probabilities, class_shares * len(probabilities))
    return torch.vdot(plan.flatten(), cost.flatten()).item() / len(cost)


def sample_costs(probabilities: Tensor, class_shares: Tensor) -> Tensor:
    """Each sample's cost. Classes get whole counts, by largest remainder, so each sample goes to one of them."""
    exact = class_shares * len(probabilities)
    counts = exact.floor()
    counts[(counts - exact).argsort(stable=True)[: len(probabilities) - int(counts.sum())]] += 1
    plan, cost = transport(probabilities, counts)
    return (plan * cost).sum(1)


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


class ThresholdedTransport(ConfidenceTransport):
    """The share of target samples whose transport cost is below a threshold that gives the source its accuracy."""

    name = "cott"

    def fit(self, source: Source) -> None:
        super().fit(source)
        self.threshold = Threshold(-sample_costs(source.probabilities, self.class_shares), source.correct)

    def predict(self, target: Outputs) -> float:
        return self.threshold.passes(-sample_costs(target.probabilities, self.class_shares)).mean().item()
