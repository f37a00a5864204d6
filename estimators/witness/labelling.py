"""From the witnesses' features on a set to probabilities for each image. The model under test plays no part."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from oodcast.estimators.recentred import class_means
from oodcast.estimators.rowwise import fit_temperature

SOFTNESS = 0.2
"""A witness that is this much more confident than another gets e times its weight."""
GAIN = 10
"""Brings a ridge regression's outputs into the range of `fit_temperature`."""
OFFSET_SCALE = 0.3
"""Features are mostly centred once their offset is this share of the source's spread."""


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


def total_variance(features: Tensor) -> Tensor:
    return features.var(0, correction=0).sum()


def fitted_temperature(logits: Tensor, labels: Tensor) -> float:
    return fit_temperature(logits, labels)


@dataclass(frozen=True)
class Classifier:
    """A witness, from its features onwards."""

    features: Tensor
    """Of labelled source images."""
    labels: Tensor
    held_out: Tensor
    """Its calibrated logits on those images, none of which depends on that image's label."""
    logits_of: Callable[[Tensor], Tensor]

    def shift(self, features: Tensor) -> float:
        """From 0 to 1. It is 0 if some mixture of the source's classes explains the mean of the features."""
        from scipy.optimize import nnls

        means, sizes = class_means(self.features.double(), self.labels, self.held_out.shape[1])
        spread = total_variance(self.features).sqrt().clamp_min(1e-6)
        offsets = (means[sizes > 0] - features.mean(0)) / spread
        # Scaled to a sum of 1, this solution is the mixture with the least offset.
        system = torch.cat([offsets.T, torch.ones(1, len(offsets))])
        weights = torch.from_numpy(nnls(system.numpy(), [0] * offsets.shape[1] + [1])[0])
        shares = weights / weights.sum()
        by_luck = 1 / len(features) + (shares.square() / sizes[sizes > 0]).sum()
        return 1 - math.exp(-max(0, ((shares @ offsets).square().sum() - by_luck).item()) / OFFSET_SCALE**2)


def calibrated(features: Tensor, labels: Tensor, held_out: Tensor, head: Callable[[Tensor], Tensor]) -> Classifier:
    temperature = fitted_temperature(held_out, labels)
    return Classifier(features, labels, held_out / temperature, lambda found: head(found) / temperature)


def probe(features: Tensor, labels: Tensor, classes: int) -> Classifier:
    targets, mean = GAIN * one_hot(labels, classes).float(), features.mean(0)
    bias = targets.mean(0)
    weights, left_out = Ridge(centred(features)).fit(targets - bias)
    return calibrated(features, labels, left_out + bias, lambda found: normalize(found - mean) @ weights + bias)


def pooled(logits: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The weighted mean of the witnesses' logits, and the weights."""
    weights = (torch.stack([each.softmax(1).amax(1).mean() for each in logits]) / SOFTNESS).softmax(0)
    return torch.einsum("w,wnc->nc", weights, torch.stack(logits)), weights


def opinions(witnesses: list[Classifier], features: list[Tensor], temperature: float, rounds: int) -> dict[str, Tensor]:
    """Three sets of probabilities for the images, each from a stronger assumption about the class balance.

    `raw` assumes nothing. `centred` has the offset from the source's mean features removed, as far as the `shift` goes.
    `refined` comes after rounds of self-training. `spread` is each witness's, as a share of that on the source.
    """
    pairs = list(zip(witnesses, features, strict=True))
    raw = (pooled([witness.logits_of(found) for witness, found in pairs])[0] / temperature).softmax(1)
    shifts = torch.tensor([witness.shift(found) for witness, found in pairs], dtype=torch.float32)
    first, weights = pooled(
        [
            witness.logits_of(found - shift * (found.mean(0) - witness.features.mean(0)))
            for (witness, found), shift in zip(pairs, shifts, strict=True)
        ]
    )
    first /= temperature
    joined = torch.cat([weight.sqrt() * centred(found) for weight, found in zip(weights, features, strict=True)], 1)
    variances = torch.stack([total_variance(found) / total_variance(witness.features) for witness, found in pairs])
    return {
        "raw": raw,
        "centred": first.softmax(1),
        "refined": self_trained(first, joined, rounds).softmax(1),
        "shift": (weights @ shifts).clamp_max(1),
        "spread": variances.sqrt().nan_to_num(0),
    }


def self_trained(first: Tensor, features: Tensor, rounds: int) -> Tensor:
    """In each round, a ridge regression on the set's own features predicts each image's label from those of the others.

    That is joined with half of the `first` logits.
    """
    logits, ridge = first, Ridge(features)
    for _ in range(rounds):
        beliefs = logits.softmax(1)
        others = GAIN * ridge.fit(beliefs - beliefs.mean(0))[1]
        logits = others / fitted_temperature(others, logits.argmax(1)) + first / 2
    return logits
