"""From the witnesses' outputs on a set to one label for each image. The model under test plays no part."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from oodcast.estimators.base import Source
from oodcast.estimators.variants import fit_temperature

SOFTNESS = 0.2
"""A witness that is this much more confident than another gets e times its weight."""
GAIN = 10
"""Brings a ridge regression's outputs into the range of `fit_temperature`."""


class WitnessOutputs(NamedTuple):
    features: Tensor
    logits: Tensor


class Ridge:
    """Ridge regression on fixed inputs, with each row's leave-one-out prediction in closed form."""

    def __init__(self, inputs: Tensor) -> None:
        self.inputs = inputs
        self.solved = torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), inputs.T)
        self.leverage = (inputs * self.solved.T).sum(1, keepdim=True)

    def fit(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, and what each row would get from a fit on all the others."""
        weights = self.solved @ targets
        return weights, (self.inputs @ weights - self.leverage * targets) / (1 - self.leverage)


def centred(features: Tensor) -> Tensor:
    return normalize(features - features.mean(0))


def fitted_temperature(logits: Tensor, labels: Tensor) -> float:
    return fit_temperature(Source(logits, labels))


def pseudo_labels(witnesses: list[WitnessOutputs], rounds: int) -> dict[str, Tensor]:
    """The `labels`, the witnesses' joint mean `confidence` before any self-training, and their features' `spread`.

    In each round, a ridge regression on the set's own features predicts each image's label from those of the others,
    and that is joined with half of the witnesses' first opinion.
    """
    weights = (torch.stack([_confidence(each.logits) for each in witnesses]) / SOFTNESS).softmax(0)
    first = torch.stack([weight * each.logits for weight, each in zip(weights, witnesses, strict=True)]).sum(0)
    parts = [weight.sqrt() * centred(each.features) for weight, each in zip(weights, witnesses, strict=True)]
    logits, ridge = first, Ridge(torch.cat(parts, 1))
    for _ in range(rounds):
        beliefs = logits.softmax(1)
        others = GAIN * ridge.fit(beliefs - beliefs.mean(0))[1]
        logits = others / fitted_temperature(others, logits.argmax(1)) + first / 2
    spread = torch.stack([each.features.var(0, correction=0).sum().sqrt() for each in witnesses])
    return {"labels": logits.argmax(1), "confidence": _confidence(first), "spread": spread}


def _confidence(logits: Tensor) -> Tensor:
    return logits.softmax(1).amax(1).mean()
