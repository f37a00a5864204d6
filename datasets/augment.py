"""Training augmentation, a whole batch at a time on the batch's device.

The randomness comes in as an argument, a row per image, so that an image's fate does not depend on
which other images share its batch or its rank.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

DRAWS = 4
"""Uniform numbers per image, for `resized_crop` and for `augment`."""
BOX_TRIES = 10
BOX_DRAWS = 2 + 2 * BOX_TRIES


def random_box(height: int, width: int, draws: Sequence[float], least_area: float) -> tuple[slice, slice]:
    """The rows and columns of a crop from an image of any shape, distributed as torchvision's RandomResizedCrop."""
    for size, shape in zip(draws[2::2], draws[3::2], strict=True):
        area, aspect = height * width * (least_area + (1 - least_area) * size), (4 / 3) ** (2 * shape - 1)
        tall, wide = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < tall <= height and 0 < wide <= width:
            top, left = int(draws[0] * (height - tall + 1)), int(draws[1] * (width - wide + 1))
            break
    else:
        tall, wide = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
        top, left = (height - tall) // 2, (width - wide) // 2
    return slice(top, top + tall), slice(left, left + wide)


def resized_crop(images: Tensor, draws: Tensor, least_area: float) -> Tensor:
    """Stretch a random box of each image over the whole. Its aspect is log-uniform from 3/4 to 4/3."""
    area, aspect = least_area + (1 - least_area) * draws[:, 0], (4 / 3) ** (2 * draws[:, 1] - 1)
    sides = torch.stack([area * aspect, area / aspect], 1).sqrt().clamp_max(1)
    boxes = torch.cat([sides.diag_embed(), ((2 * draws[:, 2:] - 1) * (1 - sides))[:, :, None]], 2)
    grid = affine_grid(boxes, list(images.shape), align_corners=False)
    return grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def augment(images: Tensor, draws: Tensor, *, shift: int, hflip: bool, vflip: bool) -> Tensor:
    """Shift each image by up to `shift` pixels, reflecting at its edges, and flip it with probability 1/2."""
    for axis, flip in ((2, vflip), (3, hflip)):
        if shift or flip:
            source = _source_pixels(images.shape[axis], draws[:, axis - 2], shift)
            if flip:
                source = torch.where(draws[:, axis, None] < 0.5, source.flip(1), source)
            images = images.gather(axis, source[:, None].unsqueeze(5 - axis).expand_as(images))
    return images


def _source_pixels(side: int, draw: Tensor, shift: int) -> Tensor:
    offset = (draw * (2 * shift + 1)).long() - shift
    position = (torch.arange(side, device=draw.device) + offset[:, None]).abs()
    return side - 1 - (side - 1 - position).abs()
