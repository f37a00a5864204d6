"""Diversity and correlation shift, from "OoD-Bench: Quantifying and Understanding Two Dimensions of
Out-of-Distribution Generalization".

With p and q the densities of two sets in a space z that tells them apart, and S the region where one of them is 0:

    diversity   = 1/2 integral over S of |p - q|
    correlation = 1/2 integral outside S of sqrt(p q) sum_y |p(y | z) - q(y | z)|
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

DIMENSIONS = 8
STEPS = 150
OUTSIDE = 0.01
"""A set's density counts as 0 where it is lower than at all but this share of the set's own points."""
FEWEST = 20


def shifts(features: tuple[Tensor, Tensor], labels: tuple[Tensor, Tensor], seed: int = 0) -> tuple[float, float]:
    """Both shifts, from 0 to 1, between two labelled sets of feature vectors.

    The sets are cut to equal counts in each class, so that a change of class balance is no shift. One half learns z,
    and the other measures. What that half shows with its sets shuffled together is noise, and is taken off.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        pairs = torch.cat([_paired(labels, label) for label in labels[0].unique().tolist()])
        if len(pairs) < FEWEST:
            raise ValueError(f"the sets have fewer than {FEWEST} images each in classes that they share")
        pairs = pairs[torch.randperm(len(pairs))]
        points = torch.stack([each[rows] for each, rows in zip(features, pairs.T, strict=True)])
        points = (points - points.mean((0, 1))) / points.std((0, 1)).clamp_min(1e-6)
        classes, half = one_hot(labels[0][pairs[:, 0]].unique(return_inverse=True)[1]).float(), len(pairs) // 2
        z = _telling_space(points[:, :half], classes[:half])(points[:, half:]).detach().double()
        shuffled = torch.where(torch.rand(z.shape[1], 1) < 0.5, z, z.flip(0))
    found, noise = (_integrals(each, classes[half:].double()) for each in (z, shuffled))
    diversity, correlation = (found - noise).clamp(0, 1).tolist()
    return diversity, correlation


def _paired(labels: tuple[Tensor, Tensor], label: int) -> Tensor:
    rows = [(each == label).nonzero()[:, 0] for each in labels]
    return torch.stack([each[: min(map(len, rows))] for each in rows], 1)


@torch.enable_grad()
def _telling_space(points: Tensor, classes: Tensor) -> nn.Module:
    """A projection from which, given the class, a small net tells the two sets apart."""
    project = nn.Linear(points.shape[2], DIMENSIONS)
    judge = nn.Sequential(nn.Linear(DIMENSIONS + classes.shape[1], 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.Adam([*project.parameters(), *judge.parameters()], 0.01, weight_decay=0.01)
    which = torch.arange(2.0)[:, None].expand(2, len(classes))
    for _ in range(STEPS):
        optimizer.zero_grad()
        guesses = judge(torch.cat([project(points), classes.expand(2, -1, -1)], 2))
        binary_cross_entropy_with_logits(guesses[..., 0], which).backward()
        optimizer.step()
    return project


def _integrals(z: Tensor, classes: Tensor) -> Tensor:
    """Kernel densities, each leaving its own point out. The points are a sample of (p + q) / 2."""
    count, everything = z.shape[1], z.flatten(0, 1)
    width = z.var(1).sum(1).mean().sqrt() * count ** (-1 / (DIMENSIONS + 4)) / math.sqrt(DIMENSIONS)
    kernels = (torch.cdist(everything, everything) / width).square().div(-2).fill_diagonal_(-math.inf)
    kernels = kernels.view(2 * count, 2, count).transpose(0, 1)
    log_densities, posteriors = kernels.logsumexp(2), kernels.softmax(2) @ classes
    own = torch.stack([log_densities[0, :count], log_densities[1, count:]])
    alone = (log_densities < own.quantile(OUTSIDE, 1, keepdim=True)).any(0)
    p, q = 2 * log_densities.softmax(0)
    disagreement = (posteriors[0] - posteriors[1]).abs().sum(1)
    return torch.stack([((p - q).abs() * alone).mean(), ((p * q).sqrt() * disagreement * ~alone).mean()]) / 2
