"""MixUp and CutMix, from "mixup: Beyond Empirical Risk Minimization" and "CutMix: Regularization Strategy to
Train Strong Classifiers with Localizable Features"."""

import math

from numpy.random import Generator
from torch import Tensor


def mix(batch: Tensor, rng: Generator, *, mixup: float, cutmix: float, mixup_chance: float) -> tuple[Tensor, float]:
    """Each image mixed with the one before it, and the share of itself that it keeps.

    `mixup` and `cutmix` are the parameters of the Beta distribution of that share; 0 turns a method off.
    With both on, a batch gets MixUp with probability `mixup_chance` and CutMix otherwise.
    """
    partners = batch.roll(1, 0)
    if mixup and (not cutmix or rng.random() < mixup_chance):
        kept = rng.beta(mixup, mixup)
        return partners.lerp_(batch, kept), kept
    reach = math.sqrt(1 - rng.beta(cutmix, cutmix)) / 2
    rows, columns = (
        slice(max(0, round(side * (centre - reach))), round(side * (centre + reach)))
        for side, centre in zip(batch.shape[2:], rng.random(2), strict=True)
    )
    patch, mixed = partners[:, :, rows, columns], batch.clone()
    mixed[:, :, rows, columns] = patch
    return mixed, 1 - patch.numel() / batch.numel()
