"""Where a target's rows came from, so that people can be shown them and can label them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor, from_numpy

from oodcast.datasets import ImageSet, Shape
from oodcast.datasets.stream import IN_ARCHIVE, read_image
from oodcast.estimators.sampling import Rows


@dataclass(frozen=True, kw_only=True)
class Origins:
    """All but `rows` are in the order in which the set was given, which no model changes."""

    rows: Rows
    """Where the shuffled set has each image."""
    paths: list[str]
    """Absolute paths, or row numbers if there are no files."""
    has_files: bool = False
    content: str
    """A hash that changes when the images or their order do."""
    picture: Callable[[int], Tensor] | None = None
    """An image's pixels, uint8, at their own size if it has a file."""


def _hash(values: Tensor) -> str:
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()[:16]


def origins_of_set(images: ImageSet, shape: Shape) -> Origins:
    assert images.origins is not None
    rows = images.origins.argsort()
    places = images.origins[rows].tolist()
    if images.checksums is None:
        return Origins(
            rows=rows.numpy(),
            paths=[str(place) for place in places],
            content=_hash(from_numpy(images.digests)[rows]),
            picture=lambda place: images.images[rows[place : place + 1]][0],
        )
    files, shape = [images.files[place] for place in places], shape.with_ranges(images.ranges)
    return Origins(
        rows=rows.numpy(),
        paths=[file.replace(IN_ARCHIVE, "/") for file in files],
        has_files=True,
        content=_hash(images.checksums),
        picture=lambda place: read_image(files[place], shape)[1],
    )


def origins_of_rows(order: Tensor, content: Tensor, images: Tensor | None) -> Origins:
    """For arrays that are about to be put in `order`. `content` has a number for each row."""
    return Origins(
        rows=np.argsort(order.numpy()),
        paths=[str(row) for row in range(len(order))],
        content=_hash(content),
        picture=None if images is None else images.__getitem__,
    )
