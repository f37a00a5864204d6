"""Synthetic targets. None of these operations occurs in a meta-set, which would flatter the regression."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from oodcast.datasets.imageset import ImageSet


def _noise(images: Tensor, severity: int) -> Tensor:
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(severity))
    return (images + 25 * severity * noise).round().clamp(0, 255).byte()


def _blur(images: Tensor, severity: int) -> Tensor:
    sigma = severity * images.shape[-1] / 64
    blurred: Tensor = functional.gaussian_blur(images, [2 * round(3 * sigma) + 1] * 2, [sigma] * 2)
    return blurred


def _rotation(images: Tensor, severity: int) -> Tensor:
    turned: Tensor = functional.rotate(images, 10.0 * severity, InterpolationMode.BILINEAR)
    return turned


CORRUPTIONS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "noise": _noise,
    "blur": _blur,
    "rotation": _rotation,
}


def corrupt(images: ImageSet, kind: str, severity: int) -> ImageSet:
    """A copy of the set, corrupted at a severity from 1 to 5."""
    if kind not in CORRUPTIONS:
        raise ValueError(f"unknown corruption {kind!r}; there are: {', '.join(CORRUPTIONS)}")
    pixels = CORRUPTIONS[kind](images.images, severity)
    return replace(images, name=f"{kind}_{severity}", images=pixels, synthetic=True)
