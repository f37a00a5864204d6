"""Reading a set of images, and what its user should be told of it. Sweeps and `estimate` share this."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from oodcast.datasets import ImageSet, Shape, load
from oodcast.datasets.arrays import from_dataset
from oodcast.datasets.levels import check_one_scale
from oodcast.datasets.loading import Memo, marked, no_memo, split_marker
from oodcast.harness.code import is_user_code, load_user_object, split_reference

FULL_RANGES = {("integer", 1), ("integer", 255), ("integer", 65535), ("float", 1), ("float", 255)}


def read_sets(
    reference: str,
    root: str | None,
    shape: Shape,
    memo: Memo = no_memo,
    *,
    identify: bool = False,
    streamed: bool = False,
) -> list[ImageSet]:
    """What `oodcast.datasets.load` takes, or a `Dataset` as `FILE.py:NAME`."""
    marker, rest = split_marker(reference)
    if not is_user_code(rest):
        return load(reference, Path(root) if root else None, shape, memo, identify=identify, streamed=streamed)
    made = load_user_object(rest)
    images = from_dataset(made() if callable(made) else made, shape, identify=identify)
    return [marked(replace(images, name=split_reference(rest)[1]), marker).shuffled()]


def check_scales(sets: dict[str, ImageSet]) -> None:
    for name, each in sets.items():
        if isinstance(each.images, Tensor) and each.images.max() == 1:
            raise ValueError(f"the 8-bit pixels of {name} are all 0 or 1, which is black: multiply them by 255")
    check_one_scale({name: each.ranges for name, each in sets.items()})


def reading_notes(sets: Sequence[ImageSet]) -> list[str]:
    """Where a set could also have been read in another way."""
    pooling = [each.note for each in sets if each.note and not each.classes]
    return pooling + [
        f"{each.name} is read as {int(white).bit_length()}-bit, with white at {white:g}, since its pixels go no higher"
        for each in sets
        for kind, (_, white) in each.ranges.items()
        if (kind, white) not in FULL_RANGES
    ]


def overlap_text(shared: int, count: int, name: str, role: str) -> str:
    return f"{shared:,} of the {count:,} images of {name} are also {role}"


def overlap_warnings(train: ImageSet, validation: ImageSet, targets: list[ImageSet]) -> list[str]:
    pairs = [(each, train, "trained on") for each in (validation, *targets)]
    pairs += [(target, validation, "in the validation set") for target in targets]
    return [
        overlap_text(shared, len(each), each.name, role)
        for each, other, role in pairs
        if (shared := each.shared_with(other))
    ]
