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
from torch.nn.functional import interpolate

from oodcast.datasets.bundled import bundled
from oodcast.datasets.imageset import Images, rows_of


@cache
def _photos() -> list[Tensor]:
    files = (bundled("sklearn", f"datasets/images/{name}.jpg") for name in ("china", "flower"))
    return [torch.tensor(np.asarray(Image.open(file))).permute(2, 0, 1) for file in files]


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
    picture = (
        (interpolate(square[None].float(), 4 * side, mode="bilinear", antialias=True)[0] * rng.uniform(0.2, 1))
        .round()
        .byte()
    )
    y, x = torch.from_numpy(rng.integers(3 * side + 1, size=(2, count)))
    patches = picture.unfold(1, side, 1).unfold(2, side, 1).permute(1, 2, 0, 3, 4)[y, x]
    return torch.bitwise_xor(patches, (digits >> 7) * 255)  # XOR with 255 inverts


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

    def images(self, index: int, validation: Images) -> Tensor:
        rng, images = np.random.default_rng([self.seed, index, 1]), rows_of(validation, self.rows(index))[:].cpu()
        if self.kind == "photos":
            return on_photos(images, rng)
        from oodcast.datasets.pool import from_pool  # torchvision is slow to import

        return from_pool(images, rng)
