"""What is computed from each row of logits alone: its log-odds, and its likelihood at a temperature."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

BLOCK_VALUES = 2**17


def by_blocks(function: Callable[..., Tensor], logits: Tensor, *others: Tensor) -> Tensor:
    """A result for each row, from a few rows at a time in float64. What lies between then stays in the CPU's cache."""
    rows = max(1, BLOCK_VALUES // logits.shape[1])
    blocks = zip(*(each.split(rows) for each in (logits, *others)), strict=True)
    return torch.cat([function(block.double(), *rest) for block, *rest in blocks])


def log_odds_of(logits: Tensor, classes: Tensor) -> Tensor:
    """Of each row's class against all the others."""

    def of_block(block: Tensor, places: Tensor) -> Tensor:
        return block.gather(1, places).squeeze(1) - block.scatter(1, places, -math.inf).logsumexp(1)

    return by_blocks(of_block, logits, classes[:, None])


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The T from 0.01 to 100 for which logits / T have the least negative log-likelihood.

    From "On Calibration of Modern Neural Networks". With no error, T would go to 0, so the labels are then
    smoothed by 1 / (n + 2).
    """
    from scipy.optimize import minimize_scalar

    smoothing = 1 / (len(labels) + 2) if logits.argmax(1).equal(labels) else 0.0

    def loss(log_temperature: float) -> float:
        def of_block(block: Tensor, classes: Tensor) -> Tensor:
            scaled = block / math.exp(log_temperature)
            return cross_entropy(scaled, classes, label_smoothing=smoothing, reduction="none")

        return by_blocks(of_block, logits, labels).mean().item()

    return math.exp(minimize_scalar(loss, bounds=(-math.log(100), math.log(100)), method="bounded").x)
