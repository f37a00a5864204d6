"""Which stored values are black and white, for pixels that are not 8-bit. It is decided once for a whole set."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Range = tuple[float, float]
DEPTHS = (255, 1023, 4095, 16383, 65535)
"""White at 8, 10, 12, 14 and 16 bits."""
OVERSHOOT = 0.25
"""Resampling can carry floats of 0 to 1 or 0 to 255 this share of their range past its ends."""
REMEDY = "Give the values of black and white, as --pixel-range LOW HIGH or data.pixel_range=[LOW,HIGH]"


class Extent(NamedTuple):
    """The values that some images have."""

    kind: str
    """`integer` or `float`. A set may hold both, each on a scale of its own."""
    low: float
    high: float
    widened: bool
    """Whether they are 8-bit values that were stretched to 16 bits, however dark."""


class UnknownRange(Exception):
    """An image cannot be read before the rest of its set has been seen."""

    def __init__(self, extent: Extent) -> None:
        self.extent = extent


def kind_of(values: NDArray[Any]) -> str:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"pixels must be numbers, not {values.dtype}")
    return "float" if values.dtype.kind == "f" else "integer"


def extent_of(values: NDArray[Any]) -> Extent:
    kind, low, high = kind_of(values), float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("some pixels are NaN or infinite")
    widened = high == 0
    if kind == "integer" and DEPTHS[0] < high <= DEPTHS[-2]:
        widened = not (values % 257).any()
    return Extent(kind, low, high, widened)


def ranges_of(extents: Iterable[Extent]) -> dict[str, Range]:
    """By kind, the usual range that the set's values fill. Values that fill none are refused."""
    joined: dict[str, Extent] = {}
    for each in extents:
        other = joined.get(each.kind, each)
        low, high = min(each.low, other.low), max(each.high, other.high)
        joined[each.kind] = Extent(each.kind, low, high, each.widened and other.widened)
    return {kind: (0, _white(extent)) for kind, extent in joined.items()}


def _white(extent: Extent) -> int:
    if extent.widened and extent.high > DEPTHS[0] and extent.low >= 0:
        return DEPTHS[-1]
    for white in (1, *DEPTHS):
        slack = OVERSHOOT if extent.kind == "float" and white <= DEPTHS[0] else 0
        if extent.high <= white * (1 + slack):
            # With half of the range unused, 10, 12 and 14 bits could as well be darker images of more bits.
            least = {1: 0, 255: 64, 65535: 0}.get(white, white / 2)
            if extent.low >= -slack * min(white, extent.high) and extent.high >= least:
                return white
            break
    raise ValueError(
        f"its pixels run from {extent.low:g} to {extent.high:g}, which fills no usual range. "
        f"They must be raw, and not normalised. {REMEDY}"
    )


def to_bytes(values: NDArray[Any], span: Range) -> NDArray[np.uint8]:
    """Values beyond the range are clipped. 8-bit pixels stay as they are."""
    if values.dtype == np.uint8:
        return values
    if kind_of(values) == "float" and np.isnan(values).any():
        raise ValueError("some pixels are NaN")
    low, high = span
    shifted = values - np.float64(low) if low else values
    return np.asarray((shifted * np.float32(255 / (high - low))).round().clip(0, 255), np.uint8)


def check_one_scale(ranges: dict[str, dict[str, Range]]) -> None:
    """`ranges` are by the name of each set. A darker target must not be read as one of fewer bits."""
    first: dict[str, tuple[str, Range]] = {}
    for name, own in ranges.items():
        for kind, span in own.items():
            other, theirs = first.setdefault(kind, (name, span))
            if tuple(span) != tuple(theirs):
                raise ValueError(
                    f"the pixels of {other} seem to run up to {theirs[1]:g}, and those of {name} up to {span[1]:g}. "
                    f"Either they differ in bit depth, or one set is darker. {REMEDY}, or store them alike"
                )
