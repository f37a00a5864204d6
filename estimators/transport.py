"""From "Characterizing Out-of-Distribution Error via Optimal Transport"."""

from importlib import import_module

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.estimators.base import Estimator, Outputs, Source
from oodcast.estimators.thresholds import Threshold

DENSE_PAIRS = 2**23
"""A larger problem is solved on a few classes for each sample, which takes far less memory."""
TALL_SAMPLES, TALL_CLASSES = 4000, 100
"""With more samples and fewer classes, most samples have a clear class, and are sent there in groups."""
NEW_CLASSES = 6
BLOCK = 1024
GAP = 1e-9
ITERATIONS = 2**31 - 1  # POT's own cap would return a plan that is not optimal.


def transport(probabilities: Tensor, class_mass: Tensor) -> Tensor:
    """Each sample's cost in the cheapest plan that sends the predictions, of mass 1 each, to one-hot labels.

    Half the L1 distance from p to the one-hot label k is 1 - p_k. Labels of one class are alike, so the
    n x C problem solved here has the optimum of the n x n one.
    """
    import ot  # slow to import, and nothing else needs it

    present = class_mass > 0
    gains, mass = probabilities if present.all() else probabilities[:, present], class_mass[present].numpy()
    if len(gains) > TALL_SAMPLES and 1 < len(mass) <= TALL_CLASSES:
        return _by_grouping(gains, mass)
    if gains.numel() > DENSE_PAIRS:
        return _by_pricing(gains, mass)
    cost = (1 - gains).contiguous()
    plan = ot.emd(np.ones(len(cost)), mass, cost.numpy(), numItermax=ITERATIONS)
    return (torch.from_numpy(plan) * cost).sum(1)


def _by_grouping(gains: Tensor, mass: NDArray[np.float64]) -> Tensor:
    """Solve for the samples whose class is least clear, and for one group of the others in each class.

    A group may leave its class at the least cost that any of its members would pay. That can only lower the optimum,
    so a plan in which no group does so is optimal for the whole problem. Otherwise more samples are set free.
    """
    import ot

    classes = len(mass)
    top = (gains + _rough_prices(gains, torch.from_numpy(mass))).topk(2)
    best, order = top.indices[:, :1], (top.values[:, 0] - top.values[:, 1]).argsort(stable=True)
    costs, count = 1 - gains.gather(1, best), 1 + len(gains) // 64
    while True:
        count *= 2
        free, grouped = order[:count], order[count:]
        moves = gains.new_zeros(classes, classes).scatter_reduce(
            0, best[grouped].expand(-1, classes), 1 - gains[grouped] - costs[grouped], "amin", include_self=False
        )
        groups, sizes = best[grouped].unique(return_counts=True)
        # A move may have a cost below 0, which POT does not take. A constant in a row changes no plan.
        offered = torch.cat([1 - gains[free], 1 + moves[groups]])
        supply = np.concatenate([np.ones(len(free)), sizes.numpy()])
        plan = torch.from_numpy(ot.emd(supply, mass, offered.numpy(), numItermax=ITERATIONS))
        if (sizes - plan[len(free) :].gather(1, groups[:, None])[:, 0]).sum() <= GAP * len(gains):
            return costs[:, 0].index_put((free,), (plan * offered)[: len(free)].sum(1))


def _by_pricing(gains: Tensor, mass: NDArray[np.float64]) -> Tensor:
    """Solve on some pairs, and add those that the classes' dual prices make attractive, until none is.

    The prices bound the optimum over all pairs from below, so the mean cost is within `GAP` of it.
    """
    import ot
    from scipy.sparse import coo_array

    (count, classes), samples = gains.shape, torch.arange(len(gains))
    prices = _rough_prices(gains, torch.from_numpy(mass))
    # Samples and classes laid end to end, side by side, give pairs on which some plan is possible.
    edges = np.cumsum(mass)[:-1]
    cuts = torch.from_numpy(np.concatenate([np.searchsorted(edges, np.arange(count), "right"), np.arange(1, classes)]))
    pairs = torch.cat([samples, torch.from_numpy(edges).long().clamp_max(count - 1)]) * classes + cuts
    # One buffer, since small results kept between large blocks would fragment the heap.
    costs, priced = None, gains.new_empty(BLOCK, classes)
    while True:
        blocks = (torch.add(block, prices, out=priced[: len(block)]) for block in gains.split(BLOCK))
        best = [block.topk(min(NEW_CLASSES, classes)) for block in blocks]
        bound = (1 - torch.cat([each.values[:, 0] for each in best])).sum() + prices @ torch.from_numpy(mass)
        known = len(pairs)
        pairs = torch.cat(
            [pairs, (samples[:, None] * classes + torch.cat([each.indices for each in best])).flatten()]
        ).unique()
        if costs is not None and (costs.sum() - bound <= GAP * count or len(pairs) == known):
            return costs
        rows, columns = pairs // classes, pairs % classes
        offered = coo_array(((2 - gains[rows, columns]).numpy(), (rows.numpy(), columns.numpy())), shape=gains.shape)
        plan, log = ot.emd(np.ones(count), mass, offered, numItermax=ITERATIONS, log=True, center_dual=False)
        if log["warning"]:
            raise ValueError(f"the transport problem was not solved: {log['warning']}")
        rows, columns = (torch.from_numpy(each).long() for each in (plan.row, plan.col))
        costs = rows.bincount(torch.from_numpy(plan.data) * (1 - gains[rows, columns]), count)
        prices = torch.from_numpy(log["v"])


def _rough_prices(gains: Tensor, mass: Tensor) -> Tensor:
    """From Sinkhorn's iteration, so that the first pairs are mostly the right ones."""
    prices = torch.zeros(len(mass))
    for blur in (0.1, 0.02, 0.004):
        kernel, scale = gains.to(torch.float32, copy=True).add_(prices), torch.ones(len(mass))
        kernel.sub_(kernel.amax(1, keepdim=True)).div_(blur).clamp_min_(-30).exp_()
        for _ in range(20):
            scale = mass.float() / ((1 / (kernel @ scale)) @ kernel)
        prices += blur * scale.log()
        del kernel
    return prices.double()


def transport_cost(probabilities: Tensor, class_shares: Tensor) -> float:
    return transport(probabilities, class_shares * len(probabilities)).mean().item()


def sample_costs(probabilities: Tensor, class_shares: Tensor) -> Tensor:
    """Each sample's cost. Classes get whole counts, by largest remainder, so each sample goes to one of them."""
    exact = class_shares * len(probabilities)
    counts = exact.floor()
    counts[(counts - exact).argsort(stable=True)[: len(probabilities) - int(counts.sum())]] += 1
    return transport(probabilities, counts)


class ConfidenceTransport(Estimator):
    """1 less the cost of transporting the predictions to the source's label distribution."""

    name = "cot"
    assumes_class_balance = True

    def __init__(self) -> None:
        import_module("ot")  # here, so that the import is not timed as part of the first estimate

    def fit(self, source: Source) -> None:
        self.class_shares = source.labels.bincount(minlength=source.logits.shape[1]).double() / len(source)

    def predict(self, target: Outputs) -> float:
        return 1 - transport_cost(target.probabilities, self.class_shares)


class ConfidenceTransportGap(ConfidenceTransport):
    """`cot`, less the amount by which the source's mean confidence exceeds its accuracy.

    The form in the code of "Source-Free Domain-Invariant Performance Prediction". COT's own authors lack the term.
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
