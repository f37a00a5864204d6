"""From one image, however it is stored, to uint8 pixels of the shape that a net takes."""

import hashlib
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn.functional import interpolate

MAX_PIXELS = 170_000_000
LUMA = torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)


@dataclass(frozen=True)
class Shape:
    size: int = 32
    channels: int = 3
    crop: float | None = None
    """The share of the shorter side that a central square keeps. Without it, the image is squeezed whole."""
    interpolation: str = "bilinear"

    def fit(self, images: Tensor) -> Tensor:
        """Resize a batch. Grey is repeated to fill the channels, and colour becomes grey where there is one."""
        if images.shape[1] == 3 and self.channels == 1:
            images = torch.cat([(part * LUMA).sum(1, keepdim=True).round().byte() for part in images.split(256)])
        if images.shape[1] not in (1, self.channels):
            raise ValueError(f"it has {images.shape[1]} channels, but data.channels is {self.channels}")
        if self.crop:
            side = max(1, round(self.crop * min(images.shape[2:])))
            top, left = ((length - side) // 2 for length in images.shape[2:])
            images = images[:, :, top : top + side, left : left + side]
        if images.shape[2:] != (self.size, self.size):
            # Through float, because the uint8 kernel rounds differently from one processor to the next.
            parts = (part.contiguous().float() for part in images.split(256))
            resized = (interpolate(part, self.size, mode=self.interpolation, antialias=True) for part in parts)
            images = torch.cat([part.round_().clamp_(0, 255).byte() for part in resized])
        return images.expand(-1, self.channels, -1, -1).contiguous()

    def identities(self, originals: Tensor, fitted: Tensor) -> Tensor:
        """A hash of each image at 32 x 32, whatever this shape is. `fitted` are the `originals` in this shape."""
        reference = Shape(channels=3 if self.channels == 1 else self.channels)
        if self == reference:
            return digests_of(fitted)
        return torch.cat([digests_of(reference.fit(part)) for part in originals.split(1024)])


def digests_of(images: Tensor) -> Tensor:
    hashes = b"".join(hashlib.sha256(image).digest()[:8] for image in images.contiguous().numpy())
    return torch.from_numpy(np.frombuffer(hashes, dtype="<i8").copy())


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """uint16 is scaled from its full range, and floats that stay within 0 to 1 from that. The rest is 0 to 255."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {values.dtype}")
    low, high = values.min(), values.max()
    top = (
        65535
        if values.dtype.kind == "u" and values.itemsize == 2
        else 1
        if values.dtype.kind in "bf" and high <= 1
        else 255
    )
    if not 0 <= low <= high <= top:
        raise ValueError(
            f"pixels run from {low} to {high}; they must be within 0 to 255, or 0 to 1, and not normalised"
        )
    return np.asarray((values * np.float32(255 / top)).round(), np.uint8)


def pixels_of(image: Image.Image) -> NDArray[np.uint8]:
    """Height x width, with three channels last or none: upright, and with white behind what is transparent."""
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        values = np.array(image)
        # Pillow opens some 16-bit formats as 32-bit integers.
        return to_bytes(values.astype(np.uint16) if image.mode == "I" and 255 < values.max() < 2**16 else values)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "L" else image.convert("RGB"))


def channels_first(pixels: NDArray[np.uint8]) -> Tensor:
    """From n x height x width, with channels last or none."""
    return torch.from_numpy(np.require(pixels, requirements=["C", "W"]).reshape(*pixels.shape[:3], -1)).permute(
        0, 3, 1, 2
    )


def decode(content: bytes, channels: int) -> Tensor:
    """One file as a batch of one, at its own size. With over four channels it is a TIFF of reflectance x 10,000."""
    if channels > 4:
        import tifffile

        # The square root spends the 8 bits on dark values, where most land is.
        pixels = to_bytes(np.sqrt(np.clip(tifffile.imread(io.BytesIO(content)) / 10_000, 0, 1)))
    else:
        with Image.open(io.BytesIO(content)) as image:
            pixels = pixels_of(image)
    return channels_first(pixels[None])
