"""Meta-sets: shifted copies of the labelled validation set, on which scores are regressed onto accuracy.

Both kinds follow "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.transforms.v2 import functional

from oodcast.datasets.imageset import ImageSet


@cache
def _photos() -> list[Tensor]:
    from sklearn.datasets import load_sample_images

    return [torch.tensor(photo).permute(2, 0, 1) for photo in load_sample_images().images]


def on_photos(digits: Tensor, rng: Generator) -> Tensor:
    """Lay light-on-dark digits on random patches of one picture, inverted under the strokes.

    The paper draws a COCO picture per set. Two photos stand in for them here: the set's picture is a random
    square of one, with its own zoom, exposure and order of colours.
    """
    count, channels, side, _ = digits.shape
    photo = _photos()[rng.integers(len(_photos()))]
    extent = int(rng.integers(48, min(photo.shape[1:])))
    top, left = (int(rng.integers(length - extent + 1)) for length in photo.shape[1:])
    square = photo[rng.permutation(3)[np.arange(channels) % 3], top : top + extent, left : left + extent]
    picture = (functional.resize(square.float(), [4 * side] * 2) * rng.uniform(0.2, 1)).round().byte()
    y, x = torch.from_numpy(rng.integers(3 * side + 1, size=(2, count)))
    patches = picture.unfold(1, side, 1).unfold(2, side, 1).permute(1, 2, 0, 3, 4)[y, x]
    return torch.bitwise_xor(patches, (digits >> 7) * 255)  # XOR with 255 inverts


def _cutout(images: Tensor, strength: float, rng: Generator) -> Tensor:
    side = images.shape[-1]
    hole = int(0.5 * strength * side)
    offsets = torch.arange(side) - torch.from_numpy(rng.integers(side - hole + 1, size=(2, len(images), 1)))
    rows, columns = (offsets >= 0) & (offsets < hole)
    return images * ~(rows[:, None, :, None] & columns[:, None, None, :])


def _translate(images: Tensor, strength: float, rng: Generator) -> Tensor:
    distance = int(strength * images.shape[-1] * 10 / 32)
    y, x = distance + distance * np.roll([rng.choice([-1, 1]), 0], rng.integers(2))
    padded = torch.nn.functional.pad(images, [distance] * 4)
    return padded[:, :, y : y + images.shape[2], x : x + images.shape[3]]


def _enhance(operation: Callable[[Tensor, float], Tensor]) -> Callable[[Tensor, float, Generator], Tensor]:
    return lambda images, strength, _: operation(images, 0.1 + 1.8 * strength)


POOL: dict[str, Callable[[Tensor, float, Generator], Tensor]] = {
    "cutout": _cutout,
    "auto_contrast": lambda images, *_: functional.autocontrast(images),
    "contrast": _enhance(functional.adjust_contrast),
    "brightness": _enhance(functional.adjust_brightness),
    "equalize": lambda images, *_: functional.equalize(images),
    "sharpness": _enhance(functional.adjust_sharpness),
    "solarize": lambda images, strength, _: functional.solarize(images, 255 - int(255 * strength)),
    "colour": _enhance(functional.adjust_saturation),
    "posterize": lambda images, strength, _: functional.posterize(images, 8 - int(5 * strength)),
    "translate": _translate,
}


def from_pool(images: Tensor, rng: Generator) -> Tensor:
    """Three operations of the pool, at one strength."""
    strength = rng.random()
    for name in rng.choice(list(POOL), size=3, replace=False):
        images = POOL[name](images, strength, rng)
    return images.contiguous()


KINDS = {"photos": on_photos, "pool": from_pool}


@dataclass(frozen=True, kw_only=True)
class MetaSets:
    """Sets of `size` images. Set `index` follows from these fields alone, so all models meet the same sets."""

    validation: ImageSet
    kind: str
    size: int
    seed: int

    def labels(self, index: int) -> Tensor:
        return self.validation.labels[self._rows(index)]

    def images(self, index: int) -> Tensor:
        rng = np.random.default_rng([self.seed, index, 1])
        return KINDS[self.kind](self.validation.images[self._rows(index)], rng)

    def _rows(self, index: int) -> Tensor:
        rng = np.random.default_rng([self.seed, index, 0])
        return torch.from_numpy(rng.choice(len(self.validation), self.size, replace=False))
