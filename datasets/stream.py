"""Images that stay in their files, and are decoded by threads when rows are asked for."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import UnidentifiedImageError
from torch import Tensor

from oodcast.datasets.decoding import decode
from oodcast.datasets.levels import UnknownRange
from oodcast.datasets.pixels import Shape

MAX_FILE_BYTES = 2**30
IN_ARCHIVE = "\1"
"""Stands between a zip's path and a member's name. An archive is read in place, and never unpacked."""
type Box = Callable[[int, int], tuple[slice, slice]]
"""From an image's height and width to the rows and columns of a part."""


@cache
def workers() -> ThreadPoolExecutor:
    """Pillow and torch both let go of the interpreter while they work."""
    return ThreadPoolExecutor(torch.get_num_threads(), initializer=torch.set_num_threads, initargs=(1,))


@lru_cache(16)
def _opened(path: str, stamp: int) -> zipfile.ZipFile:
    try:
        # macOS and Linux tools write names in UTF-8 without setting the flag that says so.
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        # Windows and Python follow the zip standard, in which such a name is in code page 437.
        return zipfile.ZipFile(path)


def open_zip(path: str | Path) -> zipfile.ZipFile:
    return _opened(str(path), Path(path).stat().st_mtime_ns)


def read_image(
    file: str, shape: Shape, expected: int | None = None, box: Box | None = None
) -> tuple[Tensor, Tensor, int]:
    """The pixels in `shape` and as they are stored, and a checksum of the file, which must be `expected` if given.

    With a `box`, that part of the image fills the shape, in place of the shape's own crop.
    """
    path, _, member = file.partition(IN_ARCHIVE)
    try:
        if (open_zip(path).getinfo(member).file_size if member else Path(path).stat().st_size) > MAX_FILE_BYTES:
            raise ValueError("it is larger than the limit of 1 GiB")
        content = open_zip(path).read(member) if member else Path(path).read_bytes()
        checksum = zlib.crc32(content)
        if expected not in (None, checksum):
            raise OSError("it has changed since the sweep was planned")
        original = shape.bytes_of(decode(content, shape)[None])
        if box:
            part = original[..., *box(*original.shape[2:])]
            return replace(shape, crop=None, crop_mode=None).fit(part)[0], original[0], checksum
        return shape.fit(original)[0], original[0], checksum
    except MemoryError, UnknownRange:
        raise
    except Exception as error:  # Decoders raise many kinds.
        cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise ValueError(f"cannot read {file.replace(IN_ARCHIVE, '/')}: {cause}") from error


@dataclass(frozen=True, kw_only=True)
class Stream:
    """It stands in for a uint8 tensor of n x channels x size x size. Its own tensors can be memory-mapped."""

    files: Tensor
    """Each path as a row of bytes."""
    checksums: Tensor
    digests: Tensor
    form: Shape
    _ahead: dict[bytes, Iterator[Tensor]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @staticmethod
    def pack(files: Sequence[str]) -> Tensor:
        return torch.from_numpy(np.array([os.fsencode(file) for file in files]).view(np.uint8).reshape(len(files), -1))

    @staticmethod
    def joined(streams: Sequence[Stream]) -> Stream:
        width = max(stream.files.shape[1] for stream in streams)
        form = streams[0].form
        for other in (stream.form for stream in streams):
            form = form.with_ranges(
                {k: v for k, v in (("integer", other.integer_range), ("float", other.float_range)) if v}
            )
        return Stream(
            files=torch.cat([torch.nn.functional.pad(s.files, (0, width - s.files.shape[1])) for s in streams]),
            checksums=torch.cat([stream.checksums for stream in streams]),
            digests=torch.cat([stream.digests for stream in streams]),
            form=form,
        )

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self), self.form.channels, self.form.size, self.form.size

    def __len__(self) -> int:
        return len(self.files)

    def take(self, rows: Tensor | slice) -> Stream:
        return replace(self, files=self.files[rows], checksums=self.checksums[rows], digests=self.digests[rows])

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        part = self.take(rows)
        images = torch.empty(part.shape, dtype=torch.uint8)
        started = self._ahead.pop(part.files.numpy().tobytes(), None)
        for row, image in enumerate(started or part.start()):
            images[row] = image
        return images

    def prefetch(self, rows: Tensor | slice) -> None:
        """Start on the rows that will be asked for next."""
        part = self.take(rows)
        self._ahead.clear()
        self._ahead[part.files.numpy().tobytes()] = part.start()

    def start(self, boxes: Sequence[Box] = ()) -> Iterator[Tensor]:
        """Begin to decode every image, or the part of each that its box gives."""

        def read(row: NDArray[np.uint8], checksum: int, box: Box | None) -> Tensor:
            return read_image(os.fsdecode(row.tobytes().rstrip(b"\0")), self.form, checksum, box)[0]

        return workers().map(read, self.files.numpy(), self.checksums.tolist(), boxes or [None] * len(self))

    def to_dict(self) -> dict[str, Any]:
        return {"files": self.files, "checksums": self.checksums, "digests": self.digests, "form": vars(self.form)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Stream:
        form = Shape(**data["form"])
        return cls(files=data["files"], checksums=data["checksums"], digests=data["digests"], form=form)


def prefetch(images: Tensor | Stream, rows: Tensor | slice) -> None:
    if isinstance(images, Stream):
        images.prefetch(rows)
