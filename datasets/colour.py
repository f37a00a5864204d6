"""Colour jitter and random grey, a whole batch at a time. Images are floats from 0 to 255, in three channels."""

import torch
from torch import Tensor

COLOUR_DRAWS = 5


def _grey(images: Tensor) -> Tensor:
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def _with_hue_turned(images: Tensor, turns: Tensor) -> Tensor:
    """The hue is counted in sixths of a turn. Each pixel keeps its largest and its smallest value."""
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    spread = chroma.clamp_min(1e-6)
    unless_red = torch.where(value == green, 2 + (blue - red) / spread, 4 + (red - green) / spread)
    hue = torch.where(value == red, (green - blue) / spread, unless_red) + 6 * turns
    sectors = torch.cat([hue + 5, hue + 3, hue + 1], 1) % 6
    return value - chroma * sectors.minimum(4 - sectors).clamp(0, 1)


def recoloured(images: Tensor, draws: Tensor, *, jitter: float, grey_chance: float) -> Tensor:
    """torchvision's ColorJitter with `jitter` for all four of its ranges, and then its RandomGrayscale.

    Brightness, contrast, saturation and hue change in this order, where torchvision shuffles them.
    """
    *changes, chance = draws[:, :, None, None].split(1, 1)
    if jitter:
        brightness, contrast, saturation, turns = (jitter * (2 * each - 1) for each in changes)
        images = (images * (1 + brightness)).clamp(0, 255)
        images = (images + contrast * (images - _grey(images).mean((2, 3), keepdim=True))).clamp(0, 255)
        images = (images + saturation * (images - _grey(images))).clamp(0, 255)
        images = _with_hue_turned(images, turns)
    return torch.where(chance < grey_chance, _grey(images), images)
