"""The augmentation pool from which meta-sets of photographs are made, a whole set at a time."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.transforms.v2 import functional


def _cutout(images: Tensor, strength: float, rng: Generator) -> Tensor:
    side = images.shape[-1]
    hole = int(0.5 * strength * side)
    offsets = torch.arange(side) - torch.from_numpy(rng.integers(side - hole + 1, size=(2, len(images), 1)))
    rows, columns = ((offsets < 0) | (offsets >= hole)).to(images.device, torch.uint8)
    return images.mul(rows[:, None, :, None] | columns[:, None, None, :])


def _translate(images: Tensor, strength: float, rng: Generator) -> Tensor:
    distance = int(strength * images.shape[-1] * 10 / 32)
    y, x = distance + distance * np.roll([rng.choice([-1, 1]), 0], rng.integers(2))
    padded = torch.nn.functional.pad(images, [distance] * 4)
    return padded[:, :, y : y + images.shape[2], x : x + images.shape[3]]


def _sharpen(images: Tensor, factor: float) -> Tensor:
    """torchvision's operation, with its 3 x 3 mean from sums of integers and not from a convolution."""
    wide, result = images.short(), images.clone()
    rows = wide[:, :, :-2] + wide[:, :, 1:-1] + wide[:, :, 2:]
    centre = wide[:, :, 1:-1, 1:-1]
    smooth = (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).add_(centre, alpha=4).float().div_(13).round_()
    result[:, :, 1:-1, 1:-1] = smooth.lerp_(centre.float(), factor).clamp_(0, 255).short()
    return result


def _solarize(images: Tensor, strength: float, _: Generator) -> Tensor:
    return images ^ (images >= 255 - int(255 * strength)).view(torch.uint8).neg_()


def _blocks(operation: Callable[..., Tensor], images: Tensor, *arguments: float) -> Tensor:
    """A few images at a time, so that the floats between the operation's steps stay in the CPU's cache."""
    values = 2**17 if images.is_cpu else 2**24
    return torch.cat([operation(block, *arguments) for block in images.split(max(1, values // images[0].numel()))])


def _enhance(operation: Callable[[Tensor, float], Tensor]) -> Callable[[Tensor, float, Generator], Tensor]:
    return lambda images, strength, _: _blocks(operation, images, 0.1 + 1.8 * strength)


POOL: dict[str, Callable[[Tensor, float, Generator], Tensor]] = {
    "cutout": _cutout,
    "auto_contrast": lambda images, *_: _blocks(functional.autocontrast, images),
    "contrast": _enhance(functional.adjust_contrast),
    "brightness": _enhance(functional.adjust_brightness),
    "equalize": lambda images, *_: _blocks(functional.equalize, images),
    "sharpness": _enhance(_sharpen),
    "solarize": _solarize,
    "colour": _enhance(functional.adjust_saturation),
    "posterize": lambda images, strength, _: functional.posterize(images, 8 - int(5 * strength)),
    "translate": _translate,
}


def from_pool(images: Tensor, rng: Generator) -> Tensor:
    """Three operations of the pool, at one strength."""
    strength, shape = rng.random(), images.shape
    if shape[1] != 3:  # Each band of a multispectral image is treated as a grey image.
        images = images.flatten(0, 1)[:, None]
    for name in rng.choice(list(POOL), size=3, replace=False):
        images = POOL[name](images, strength, rng)
    return images.reshape(shape).contiguous()
