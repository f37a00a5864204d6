"""Meta-sets: shifted copies of the labelled validation set, on which scores are regressed onto accuracy.

Both kinds follow "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from oodcast.datasets.bundled import bundled
from oodcast.datasets.imageset import Images, rows_of

MOST_DEGREES = 15


def photo_side(size: int) -> int:
    """Photos are scaled to one size, so that the patch behind a digit does not depend on their resolution."""
    return min(8 * size, max(256, 2 * size))


def on_photo(digits: Tensor, photo: Tensor, rng: Generator) -> Tensor:
    """AutoEval's recipe, from "Are Labels Always Necessary for Classifier Accuracy Evaluation?".

    Each light-on-dark digit is turned twice, and laid on a random patch of the photo, which is inverted under its
    strokes. The result is stretched to full brightness.
    """
    strokes = digits.float().mean(1, keepdim=True)
    for _ in range(2):
        strokes = _at_full_brightness(_turned(strokes, rng))
    laid = _inverted_under(_patches(photo, len(digits), digits.shape[-1], rng), strokes > 255 / 2)
    return _at_full_brightness(laid.float()).round_().byte()


def _turned(images: Tensor, rng: Generator) -> Tensor:
    angles = torch.from_numpy(rng.uniform(-MOST_DEGREES, MOST_DEGREES, len(images))).deg2rad().float()
    cos, sin, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    turns = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
    return grid_sample(images, affine_grid(turns, list(images.shape), align_corners=False), align_corners=False)


def _at_full_brightness(images: Tensor) -> Tensor:
    return images * (255 / images.amax((1, 2, 3), keepdim=True).clamp_min(1))


def _patches(picture: Tensor, count: int, side: int, rng: Generator) -> Tensor:
    y, x = torch.from_numpy(rng.integers(picture.shape[-1] - side + 1, size=(2, count)))
    return picture.unfold(1, side, 1).unfold(2, side, 1).permute(1, 2, 0, 3, 4)[y, x]


def _inverted_under(patches: Tensor, strokes: Tensor) -> Tensor:
    return torch.bitwise_xor(patches, strokes.byte() * 255)


@cache
def _photos() -> list[Tensor]:
    files = (bundled("sklearn", f"datasets/images/{name}.jpg") for name in ("china", "flower"))
    return [torch.tensor(np.asarray(Image.open(file))).permute(2, 0, 1) for file in files]


def on_bundled_photos(digits: Tensor, rng: Generator) -> Tensor:
    """A stand-in that needs no download. The digits are neither turned nor stretched.

    Two photos alone would give sets of two difficulties. So the set's picture is a random square of one, with its
    own zoom, exposure and order of colours.
    """
    count, channels, side, _ = digits.shape
    photo = _photos()[rng.integers(len(_photos()))]
    extent = int(rng.integers(48, min(photo.shape[1:])))
    top, left = (int(rng.integers(length - extent + 1)) for length in photo.shape[1:])
    square = photo[rng.permutation(3)[np.arange(channels) % 3], top : top + extent, left : left + extent]
    picture = (
        (interpolate(square[None].float(), 4 * side, mode="bilinear", antialias=True)[0] * rng.uniform(0.2, 1))
        .round()
        .byte()
    )
    return _inverted_under(_patches(picture, count, side, rng), digits >= 128)


@dataclass(frozen=True, kw_only=True)
class MetaSets:
    """Sets of `size` of the `count` validation images. A set follows from its index, so all models meet the same."""

    kind: str
    count: int
    size: int
    seed: int

    def rows(self, index: int) -> Tensor:
        rng = np.random.default_rng([self.seed, index, 0])
        return torch.from_numpy(rng.choice(self.count, self.size, replace=False))

    def images(
        self, index: int, validation: Images, photos: Images | None = None, device: torch.device | None = None
    ) -> Tensor:
        """Each set takes the next of the square `photos`, if there are any. The pool's sets are made on `device`."""
        rng, images = np.random.default_rng([self.seed, index, 1]), rows_of(validation, self.rows(index))[:]
        if photos is not None:
            return on_photo(images.cpu(), photos[torch.tensor([index % len(photos)])][0].cpu(), rng)
        if self.kind == "photos":
            return on_bundled_photos(images.cpu(), rng)
        from oodcast.datasets.pool import from_pool  # torchvision is slow to import

        return from_pool(images.to(device), rng)
