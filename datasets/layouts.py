"""Published sets whose labels or splits are in metadata of their own kind."""

from pathlib import Path
from typing import Any

import numpy as np

from oodcast.datasets.arrays import from_named_arrays
from oodcast.datasets.imageset import ImageSet
from oodcast.datasets.listing import Listing, class_folders
from oodcast.datasets.pixels import DEFAULT_SHAPE


def _metadata(file: Path) -> Any:
    import pandas as pd

    return pd.read_csv(file, dtype=str, keep_default_na=False)


def _listing(rows: Any, folder: Path, names: Any, label: str, everything: Any) -> Listing:
    """All splits share the classes of the whole table, though some lack a few."""
    classes = sorted(set(everything[label]), key=lambda name: (int(name) if name.isdecimal() else 0, name))
    return Listing([f"{folder}/{name}" for name in names], list(rows[label]), tuple(classes)).present()


def camelyon17(metadata: Path, *, split: str) -> Listing:
    """Hospital 1 is the shifted validation split, and hospital 2 the test split."""
    table = _metadata(metadata)
    splits = table["center"].map({"1": "val", "2": "test"}).fillna(table["split"].map({"0": "train", "1": "id_val"}))
    rows = table[splits == split]
    slide = "patient_" + rows["patient"] + "_node_" + rows["node"]
    names = slide + "/patch_" + slide + "_x_" + rows["x_coord"] + "_y_" + rows["y_coord"] + ".png"
    return _listing(rows, metadata.parent / "patches", names, "tumor", table)


def iwildcam(metadata: Path, *, split: str) -> Listing:
    table = _metadata(metadata)
    rows = table[table["split"] == split]
    return _listing(rows, metadata.parent / "train", rows["filename"], "y", table)


def fmow(metadata: Path, *, split: str) -> Listing:
    """The splits cut the original ones by year. A file's number is its row in the whole table."""
    original, first, last = {
        "train": ("train", 0, 2012),
        "id_val": ("val", 0, 2012),
        "id_test": ("test", 0, 2012),
        "val": ("val", 2013, 2015),
        "test": ("test", 2016, 9999),
    }[split]
    table = _metadata(metadata).query("split != 'seq'")
    rows = table[(table["split"] == original) & table["timestamp"].str[:4].astype(int).between(first, last)]
    return _listing(rows, metadata.parent / "images", [f"rgb_img_{row}.png" for row in rows.index], "category", table)


def imagenet_v2(folder: Path) -> Listing:
    """Its folders are ImageNet's class numbers, which become WordNet ids."""
    from timm.data.imagenet_info import ImageNetInfo

    found, names = class_folders(folder), ImageNetInfo().label_names()
    return Listing(found.files, [names[int(number)] for number in found.labels])


def tiny_imagenet_part(folder: Path, wnids: Path, *, numbered: bool = False) -> Listing:
    """The images of an ImageNet test set that are of Tiny ImageNet's classes."""
    found, wanted = imagenet_v2(folder) if numbered else class_folders(folder), set(wnids.read_text().split())
    rows = [row for row, name in enumerate(found.labels) if name in wanted]
    return Listing([found.files[row] for row in rows], [found.labels[row] for row in rows])


def robust_miniset(arrays: Path, wnids: Path) -> ImageSet:
    """Its labels count Tiny ImageNet's classes in the order of their sorted folder names."""
    with np.load(arrays, allow_pickle=False) as content:
        named = {"images": content["test_images"], "labels": content["test_labels"]}
    return from_named_arrays(named | {"classes": sorted(wnids.read_text().split())}, DEFAULT_SHAPE)
