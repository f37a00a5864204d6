"""A user's images as arrays: in a NumPy file, or from a torch `Dataset`."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.format import read_array
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from oodcast.datasets.decoding import channels_last, pixels_of
from oodcast.datasets.imageset import ImageSet, number_labels
from oodcast.datasets.levels import UnknownRange, ranges_of
from oodcast.datasets.pixels import DEFAULT_SHAPE, Shape

IMAGE_KEYS = ("pixel_values", "image", "images", "img", "input", "inputs", "x", "data")
LABEL_KEYS = ("label", "labels", "target", "targets", "class", "y")


def image_and_label(item: Any) -> tuple[Any, Any]:
    """Of an item of a `Dataset`, or of a loader's batch. The label is None if there is none."""
    if isinstance(item, Mapping):
        image, label = (next((item[key] for key in keys if key in item), None) for keys in (IMAGE_KEYS, LABEL_KEYS))
        if image is None:
            raise ValueError(f"its dictionaries have the keys {list(item)}, and none of {', '.join(IMAGE_KEYS)}")
        return image, label
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def class_names(dataset: Any) -> list[str] | None:
    """Those of torchvision's and Hugging Face's data sets, also behind a loader or a subset."""
    if (classes := getattr(dataset, "classes", None)) is not None:
        return [str(name) for name in classes]
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        return next((getattr(features[key], "names", None) for key in LABEL_KEYS if key in features), None)
    return class_names(dataset.dataset) if hasattr(dataset, "dataset") else None


def plain_labels(labels: Any) -> NDArray[Any]:
    """Names as text, also from pandas. Labels of -1 and 1 become 0 and 1."""
    values = np.asarray(labels)
    if values.dtype == object:
        values = np.array(values.tolist())
    if values.dtype.kind in "if" and np.array_equal(np.unique(values), [-1, 1]):
        return values.clip(0)
    return values


def numbered(labels: NDArray[Any], count: int, classes: Sequence[str] | None) -> tuple[Tensor, tuple[str, ...]]:
    """Positions and classes for `count` images. Labels are names, one-hot rows, or numbers that `classes` may name."""
    labels = plain_labels(labels)
    if labels.ndim == 2 and labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.size != count:
        raise ValueError(f"labels must be {count} numbers or names, one for each image, and not of {labels.shape}")
    labels = labels.ravel()
    if labels.dtype.kind in "US":
        positions, names = number_labels(labels.astype(str).tolist())
        if not classes:
            return positions, names
        if unknown := set(names) - set(classes):
            raise ValueError(f"the label {unknown.pop()!r} is none of the classes")
        return torch.tensor([list(classes).index(name) for name in names])[positions], tuple(classes)
    if not ((labels >= 0) & (labels % 1 == 0) & (labels < (len(classes) if classes else np.inf))).all():
        raise ValueError("labels must be names, or whole numbers from 0 that are less than the number of classes")
    if classes:
        return torch.from_numpy(labels.astype(np.int64)), tuple(classes)
    return number_labels(labels.astype(np.int64).astype(str).tolist())


def _labelled(images: Tensor, labels: NDArray[Any] | None, classes: Sequence[str] | None) -> ImageSet:
    if labels is None:
        return ImageSet(images=images, labels=torch.zeros(len(images), dtype=torch.int64), classes=())
    positions, names = numbered(labels, len(images), classes)
    return ImageSet(images=images, labels=positions, classes=names)


def from_named_arrays(arrays: Mapping[str, Any], shape: Shape) -> ImageSet:
    """`images`, and optionally `labels` and `classes`."""
    if "images" not in arrays or ("labels" not in arrays and len(arrays) > 1):
        raise ValueError(f"expected the arrays images and labels, or images alone, not {', '.join(arrays)}")
    pixels, ranges = channels_last(np.asarray(arrays["images"])), {}
    try:
        images = shape.bytes_of(pixels)
    except UnknownRange as unknown:
        images = shape.with_ranges(ranges := ranges_of([unknown.extent])).bytes_of(pixels)
    classes = np.asarray(arrays["classes"]).astype(str).tolist() if "classes" in arrays else None
    labels = np.asarray(arrays["labels"]) if "labels" in arrays else None
    return replace(_labelled(images, labels, classes), ranges=ranges)


def read_arrays(path: Path, shape: Shape = DEFAULT_SHAPE) -> ImageSet:
    """An `.npz` of named arrays, or an `.npy` of images alone. Nothing is unpickled."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npy":
                return from_named_arrays({"images": read_array(file, allow_pickle=False)}, shape)
            with NpzFile(file, allow_pickle=False) as arrays:
                return from_named_arrays(arrays, shape)
    except (ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path}: {error}") from error


def from_dataset(dataset: Any, shape: Shape, *, identify: bool = False) -> ImageSet:
    """A torch `Dataset`, into memory. Items that are not 8-bit are read twice, the first time for the set's range."""
    images = torch.empty(len(dataset), shape.channels, shape.size, shape.size, dtype=torch.uint8)
    identities, labels = torch.empty(len(dataset), dtype=torch.int64), {}

    def read(row: int, shape: Shape) -> None:
        image, label = image_and_label(dataset[row])
        if label is not None:
            labels[row] = np.asarray(label)
        pixels = pixels_of(image) if isinstance(image, Image.Image) else np.asarray(image)
        original = shape.bytes_of(channels_last(pixels[None]))
        images[row] = shape.fit(original)[0]
        if identify:
            identities[row] = shape.identities(original, images[row][None])[0]

    undecided = {}
    for row in range(len(dataset)):
        try:
            read(row, shape)
        except UnknownRange as unknown:
            undecided[row] = unknown.extent
    ranges = ranges_of(undecided.values())
    for row in undecided:
        read(row, shape.with_ranges(ranges))
    found = _labelled(images, np.array(list(labels.values())) if labels else None, class_names(dataset))
    return replace(found, ranges=ranges, identities=identities if identify else None)
