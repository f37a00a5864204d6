"""From one image, however it is stored, to an array of its own size and depth."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from oodcast.datasets.levels import to_bytes
from oodcast.datasets.pixels import MAX_PIXELS, Shape

TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_DEPTH = 24
"""The place of the bit depth in a PNG file."""


def pixels_of(image: Image.Image) -> NDArray[Any]:
    """Height x width, with three channels last or none: upright, and with white behind what is transparent."""
    _check_size(image.width * image.height)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.array(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "L" else image.convert("RGB"))


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    """Arrays of several images, whose channels may come first, last or not at all."""
    if images.ndim not in (3, 4) or not images.size:
        raise ValueError(f"images must be n x height x width, with or without channels, not {images.shape}")
    if images.ndim == 4 and images.shape[1] < images.shape[3] and images.shape[3] not in (1, 3):
        return np.moveaxis(images, 1, 3)
    return images


def decode(content: bytes, shape: Shape) -> NDArray[Any]:
    """With over four channels, the file is a TIFF of reflectance x 10,000."""
    if content.startswith(b"\x93NUMPY"):
        return channels_last(np.load(io.BytesIO(content), allow_pickle=False)[None])[0]  # type: ignore[no-any-return]
    if content.startswith(TIFF) and (pixels := _wide_tiff(content, shape)) is not None:
        return pixels
    with Image.open(io.BytesIO(content)) as image:
        if (
            image.format == "PNG"
            and content[PNG_DEPTH] == 16
            and image.mode.startswith("RGB")
            and _needs_low_bits(shape)
        ):
            import imagecodecs

            _check_size(image.width * image.height)
            return _upright(
                _without_alpha(imagecodecs.png_decode(content)), image.getexif().get(ExifTags.Base.Orientation, 1)
            )
        return pixels_of(image)


def _needs_low_bits(shape: Shape) -> bool:
    """Pillow keeps the upper 8 bits of a colour image, which is right for the full range alone."""
    return shape.integer_range != (0, 65535)


def _wide_tiff(content: bytes, shape: Shape) -> NDArray[Any] | None:
    """None if Pillow reads the file without loss."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        page = file.pages.first
        _check_size(page.imagewidth * page.imagelength)
        if shape.channels > 4:
            # The square root spends the 8 bits on dark values, where most land is.
            return to_bytes(np.sqrt(np.clip(file.asarray() / 10_000, 0, 1)), (0, 1))
        plain = page.dtype == np.uint16 and (page.samplesperpixel == 1 or not _needs_low_bits(shape))
        inverted = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        if (plain and not inverted) or page.dtype in (np.uint8, np.bool_):
            return None
        pixels = channels_last(page.asarray()[None])[0]
        if inverted and pixels.dtype.kind != "u":
            raise ValueError("it is stored with white as 0, and its type has no value for black")
        if inverted:
            pixels = (2**page.bitspersample - 1 - pixels).astype(pixels.dtype)
        pixels = _upright(pixels, int(page.tags.valueof("Orientation", 1)))
        return _without_alpha(pixels) if page.photometric == tifffile.PHOTOMETRIC.RGB else pixels


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """`orientation` is TIFF's and EXIF's number, from 1 to 8."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _without_alpha(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[..., :1] if pixels.shape[-1] == 2 else pixels[..., :3]


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
