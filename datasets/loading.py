"""From a reference, as a sweep gives it, to sets of images in one shape and in a label-free order."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodcast.datasets import arrays, catalog, listing, manifest, trees
from oodcast.datasets.imageset import ImageSet, number_labels
from oodcast.datasets.levels import Extent, UnknownRange, ranges_of
from oodcast.datasets.listing import Listing
from oodcast.datasets.pixels import DEFAULT_SHAPE, Shape, digests_of
from oodcast.datasets.stream import IN_ARCHIVE, Stream, read_image, workers

MEMORY_BYTES = 2**31
"""Files that decode to more than this are streamed. The sets of one reference share it equally."""
PENDING_FILES = 1024
UNLABELLED, MASKED = "unlabelled:", "masked:"
type Memo = Callable[[str, Callable[[], dict[str, Any]]], dict[str, Any]]
"""Gives what the function makes, perhaps from a cache under the key."""
type Part = tuple[Callable[[], ImageSet | Listing], Callable[[ImageSet], ImageSet]]
"""How to read one set of a reference, and how to give it its name."""


def no_memo(key: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return make()


def split_marker(reference: str) -> tuple[str, str]:
    marker = next((each for each in (UNLABELLED, MASKED) if reference.startswith(each)), "")
    return marker, reference.removeprefix(marker)


def load(
    reference: str,
    root: Path | None = None,
    shape: Shape = DEFAULT_SHAPE,
    memo: Memo = no_memo,
    *,
    identify: bool = False,
    streamed: bool = False,
) -> list[ImageSet]:
    """A set for each domain or matching split of `NAME:SPLIT`, or of a folder, zip, `.npz` or CSV file.

    `unlabelled:` in front ignores any labels. `masked:` declares that the set has no classes but its own.
    With `identify`, the sets have their `identities`. With `streamed`, even a few files are not kept in memory.
    """
    marker, rest = split_marker(reference)
    found = _find(rest, root, shape, labelled=marker != UNLABELLED)
    room = 0 if streamed else MEMORY_BYTES // len(found)
    sets = [describe(_decoded(read(), shape, memo, room, identify)) for read, describe in found]
    return [marked(images, marker).shuffled() for images in sets]


def load_sample(reference: str, count: int, root: Path | None, shape: Shape) -> ImageSet:
    """At most `count` distinct images, without labels. Of a large folder, only that many files are decoded."""
    (read, _), *_ = _find(split_marker(reference)[1], root, shape, labelled=False)
    content, sample = read(), None
    order = np.random.default_rng(0).permutation(len(content.files if isinstance(content, Listing) else content))
    # More files are read where some repeat another.
    for most in (count, 4 * count):
        if isinstance(content, Listing):
            sample = _decoded(Listing([content.files[row] for row in order[:most]], []), shape, no_memo, MEMORY_BYTES)
        else:
            sample = content.take(order[:most]).fitted(shape)
        sample = sample.take(np.sort(np.unique(sample.digests, return_index=True)[1])[:count])
        if len(sample) == count or most >= len(order):
            break
    assert sample is not None
    return marked(sample, UNLABELLED).shuffled()


def _find(reference: str, root: Path | None, shape: Shape, labelled: bool) -> list[Part]:
    if catalog.is_named(reference):
        return [(part.read, part.describe) for part in catalog.find(reference, root)]
    path = Path(os.path.abspath(Path(reference).expanduser()))  # noqa: PTH100 - a link keeps its own name
    name = path.stem if path.is_file() else path.name
    found = _read_path(path, shape, labelled)
    return [(partial(found.__getitem__, domain), partial(replace, name=domain or name)) for domain in found]


def marked(images: ImageSet, marker: str) -> ImageSet:
    if marker == UNLABELLED:
        return replace(images, labels=torch.zeros_like(images.labels), classes=(), declares_classes=False)
    if marker == MASKED and not images.classes:
        raise ValueError(f"{images.name} is masked, but has no labels to take its classes from")
    return replace(images, declares_classes=images.declares_classes or marker == MASKED)


def _read_path(path: Path, shape: Shape, labelled: bool) -> dict[str, Listing] | dict[str, ImageSet]:
    if path.is_dir() or listing.split_archive(path):
        if labelled:
            return trees.read_tree(path)
        return {"": trees.pooled(path)}
    if path.parent.is_file() and path.parent.suffix.lower() in manifest.SUFFIXES:
        return manifest.read_manifest(path.parent, split=path.name, labelled=labelled)
    if not path.exists():
        hint = f"; for the published set, write {path.name}:SPLIT" if path.name in catalog.CATALOG else ""
        raise ValueError(f"{path} does not exist{hint}")
    if path.suffix.lower() in (".npz", ".npy"):
        return {"": arrays.read_arrays(path, shape)}
    if path.suffix.lower() in manifest.SUFFIXES:
        return manifest.read_manifest(path, labelled=labelled)
    raise ValueError(f"{path} is not a folder, nor a .zip, .npz, .npy or .csv file")


def _decoded(content: ImageSet | Listing, shape: Shape, memo: Memo, room: int, identify: bool = False) -> ImageSet:
    """Files are streamed if they decode to more bytes than `room`."""
    if isinstance(content, ImageSet):
        return content.fitted(shape, identify=identify)
    if not content.files:
        raise ValueError("none of its images is on disk")
    key = _signature(content.files, shape, identify)
    scan = memo(key, lambda: _scan(content.files, shape, room, identify))
    form = shape.with_ranges(scan["ranges"])
    stream = Stream(files=Stream.pack(content.files), checksums=scan["checksums"], digests=scan["digests"], form=form)
    labels, classes = (
        number_labels(content.labels) if content.labels else (torch.zeros(len(stream), dtype=torch.int64), ())
    )
    images = ImageSet(
        images=scan.get("images", stream) if room else stream,
        labels=labels,
        classes=classes,
        identities=scan.get("identities"),
        ranges=scan["ranges"],
        note=content.note,
        files=content.files,
        checksums=scan["checksums"],
    )
    return images.with_classes(content.classes) if content.classes else images


def _signature(files: list[str], shape: Shape, identify: bool) -> str:
    """It changes when any file, or the code that decodes them, does."""
    signature = hashlib.sha256(repr((shape, identify)).encode())
    for module in ("decoding", "levels", "pixels"):
        signature.update(Path(__file__).with_name(f"{module}.py").read_bytes())
    for file in files:
        facts = os.stat(file.partition(IN_ARCHIVE)[0])  # noqa: PTH116 - a Path for each of a million files is slow
        signature.update(repr((file, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)).encode())
    return signature.hexdigest()[:16]


def _scan(files: list[str], shape: Shape, room: int, identify: bool) -> dict[str, Any]:
    """Decode every file once, which finds the damaged ones. The pixels are kept only if the set is small."""
    names = ("checksums", "digests", "identities") if identify else ("checksums", "digests")
    scan = {name: torch.empty(len(files), dtype=torch.int64) for name in names}
    if len(files) * shape.channels * shape.size**2 <= room:
        scan["images"] = torch.empty(len(files), shape.channels, shape.size, shape.size, dtype=torch.uint8)
    damaged, undecided = [], dict[int, Extent]()

    def visit(row: int) -> None:
        try:
            image, original, scan["checksums"][row] = read_image(files[row], shape)
        except UnknownRange as unknown:
            undecided[row] = unknown.extent
            return
        except ValueError as error:
            damaged.append(str(error))
            return
        scan["digests"][row] = digests_of(image[None])[0]
        if identify:
            scan["identities"][row] = shape.identities(original[None], image[None])[0]
        if "images" in scan:
            scan["images"][row] = image

    for _ in workers().map(visit, range(len(files)), buffersize=PENDING_FILES):
        pass
    # Images that are not 8-bit are decoded again, now that the range of the whole set is known.
    shape = shape.with_ranges(ranges := ranges_of(undecided.values()))
    for _ in workers().map(visit, list(undecided), buffersize=PENDING_FILES):
        pass
    if damaged:
        more = [f"and {len(damaged) - 10:,} more"] * (len(damaged) > 10)
        raise ValueError("\n".join([*sorted(damaged)[:10], *more]))
    return scan | {"ranges": ranges}
