"""From arrays of pixels to uint8 images of the shape that a net takes."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from oodcast.datasets.levels import Range, UnknownRange, extent_of, kind_of, to_bytes

MAX_PIXELS = 170_000_000
LUMA = torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)


@dataclass(frozen=True)
class Shape:
    size: int = 32
    channels: int = 3
    crop: float | None = None
    """The share of the shorter side that a central square keeps. Without it, the image is squeezed whole."""
    interpolation: str = "bilinear"
    crop_mode: str | None = None
    """With one of timm's `center`, `squash` and `border`, the image is resized first and then cropped, as timm does."""
    fill: tuple[int, ...] = (0,)
    """The colour of a border."""
    integer_range: Range | None = None
    """The values of black and white, in integer pixels that are not 8-bit."""
    float_range: Range | None = None

    def with_ranges(self, ranges: dict[str, Range]) -> Shape:
        integers, floats = ranges.get("integer", self.integer_range), ranges.get("float", self.float_range)
        return replace(self, integer_range=integers, float_range=floats)

    def bytes_of(self, pixels: NDArray[Any]) -> Tensor:
        """From n x height x width, with channels last or none, to uint8 with channels first."""
        if pixels.dtype != np.uint8:
            if not (span := self.float_range if kind_of(pixels) == "float" else self.integer_range):
                raise UnknownRange(extent_of(pixels))
            pixels = to_bytes(pixels, span)
        return channels_first(pixels)

    def fit(self, images: Tensor) -> Tensor:
        """Resize a batch. Grey is repeated to fill the channels, and colour becomes grey where there is one."""
        if images.shape[1] == 4 and self.channels in (1, 3) and images[:, 3].min() == 255:
            images = images[:, :3]  # The fourth channel is an opaque alpha.
        if images.shape[1] == 3 and self.channels == 1:
            images = torch.cat([(part * LUMA).sum(1, keepdim=True).round().byte() for part in images.split(256)])
        if images.shape[1] not in (1, self.channels):
            raise ValueError(f"it has {images.shape[1]} channels, where {self.channels} are expected")
        if self.crop_mode == "border":  # The border has a colour, so a grey image needs all its channels first.
            images = images.expand(-1, self.channels, -1, -1)
        if self.crop_mode:
            images = torch.stack([self._resized_then_cropped(image) for image in images])
        elif self.crop:
            side = max(1, round(self.crop * min(images.shape[2:])))
            top, left = ((length - side) // 2 for length in images.shape[2:])
            images = images[:, :, top : top + side, left : left + side]
        if images.shape[2:] != (self.size, self.size):
            # Through float, because the uint8 kernel rounds differently from one processor to the next.
            parts = (part.contiguous().float() for part in images.split(256))
            resized = (interpolate(part, self.size, mode=self.interpolation, antialias=True) for part in parts)
            images = torch.cat([part.round_().clamp_(0, 255).byte() for part in resized])
        return images.expand(-1, self.channels, -1, -1).contiguous()

    def _resized_then_cropped(self, image: Tensor) -> Tensor:
        """Pillow resizes, so that a published net gets the very pixels on which it was measured."""
        side, lengths = math.floor(self.size / (self.crop or 1)), image.shape[1:]
        if self.crop_mode == "squash":
            height, width = side, side
        elif self.crop_mode == "border":
            height, width = (max(1, round(length / (max(lengths) / side))) for length in lengths)
        else:
            height, width = (int(side * length / min(lengths)) for length in lengths)
        if height * width > MAX_PIXELS:
            raise ValueError(f"it is so narrow that it would have more than {MAX_PIXELS:,} pixels when resized")
        left, top = (round((n - self.size) / 2) if n > self.size else -((self.size - n) // 2) for n in (width, height))
        planes = []
        for plane, fill in zip(image.numpy(), self.fill * len(image), strict=False):
            canvas = Image.new("L", (self.size, self.size), fill)
            resized = Image.fromarray(plane).resize((width, height), Image.Resampling[self.interpolation.upper()])
            canvas.paste(resized, (-left, -top))
            planes.append(np.asarray(canvas))
        return torch.from_numpy(np.stack(planes))

    def identities(self, originals: Tensor, fitted: Tensor) -> Tensor:
        """A hash of each image at 32 x 32, whatever this shape is. `fitted` are the `originals` in this shape."""
        reference = Shape(channels=3 if self.channels == 1 else self.channels)
        if replace(self, integer_range=None, float_range=None) == reference:
            return digests_of(fitted)
        return torch.cat([digests_of(reference.fit(part)) for part in originals.split(1024)])


DEFAULT_SHAPE = Shape()


def digests_of(images: Tensor) -> Tensor:
    hashes = b"".join(hashlib.sha256(image).digest()[:8] for image in images.contiguous().numpy())
    return torch.from_numpy(np.frombuffer(hashes, dtype="<i8").copy())


def channels_first(pixels: NDArray[np.uint8]) -> Tensor:
    """From n x height x width, with channels last or none."""
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"]).reshape(*pixels.shape[:3], -1)).permute(
        0, 3, 1, 2
    )
