"""A set of images, in memory or streamed from its files."""

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.datasets.levels import Range
from oodcast.datasets.pixels import Shape, digests_of
from oodcast.datasets.stream import Stream

type Images = Tensor | Stream
"""uint8, n x channels x height x width. Indexing either with rows gives a tensor."""


def rows_of(images: Images, rows: Tensor) -> Images:
    """Select rows. Streamed images are not loaded."""
    return images.take(rows) if isinstance(images, Stream) else images.index_select(0, rows.to(images.device))


def class_key(name: str) -> str:
    """Names that differ only in case, in spaces at their ends or in how accents are encoded are one class."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def number_labels(names: Sequence[str]) -> tuple[Tensor, tuple[str, ...]]:
    """Labels and classes from each image's class name. Numbers sort as numbers, so that "10" follows "9"."""
    classes = sorted(set(names), key=lambda name: (int(name) if name.isdecimal() else math.inf, class_key(name), name))
    position = {name: index for index, name in enumerate(classes)}
    return torch.tensor([position[name] for name in names], dtype=torch.int64), tuple(classes)


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    name: str = ""
    images: Images
    labels: Tensor
    """int64 positions in `classes`. Without classes the set is unlabelled, and these are all 0."""
    classes: tuple[str, ...]
    synthetic: bool = False
    """Whether the shift was made by a program, as corruptions are."""
    partial: bool = False
    """Whether this is only a part of the published set, or a lossy copy of it."""
    originals: bool = False
    """Whether training cuts its crops from the files themselves, so that their content counts in the fingerprint."""
    declares_classes: bool = False
    """Whether, as a target, the set is to be judged on the logits of its own classes alone."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """By kind, the values that were taken for black and white in pixels that are not 8-bit, unless they were given."""
    note: str = ""
    """How its folders were understood, where that could be otherwise."""
    identities: Tensor | None = None
    """A hash of each image that is the same at any size, if it was asked for when the set was read."""
    origins: Tensor | None = None
    """Each image's position in the set as it was read, once rows have been taken."""
    files: Sequence[str] = ()
    """This and `checksums` are of the set as it was read from its files, whatever rows have been taken since."""
    checksums: Tensor | None = None

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def digests(self) -> NDArray[np.int64]:
        """A hash of each image's pixels."""
        return (self.images.digests if isinstance(self.images, Stream) else digests_of(self.images)).numpy()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pixels, labels and class names. The set's name and place play no part."""
        header = repr((tuple(self.images.shape), self.classes)).encode()
        if self.originals and isinstance(self.images, Stream):
            header += self.images.checksums.numpy().tobytes()
        return hashlib.sha256(header + self.digests.tobytes() + self.labels.numpy().tobytes()).hexdigest()[:16]

    def shared_with(self, other: ImageSet) -> int:
        """How many of its images the other set also has."""
        return int(np.isin(self.digests, other.digests).sum())

    def take(self, rows: NDArray[np.intp]) -> ImageSet:
        index = torch.from_numpy(rows)
        identities = None if self.identities is None else self.identities[index]
        images, origins = rows_of(self.images, index), index if self.origins is None else self.origins[index]
        return replace(self, images=images, labels=self.labels[index], identities=identities, origins=origins)

    def shuffled(self) -> ImageSet:
        """The rows in a random order that follows from the pixels alone.

        Files sorted by class would otherwise give subsets of one class, and so leak the labels. The second
        permutation spreads identical images, which the sort puts side by side.
        """
        return self._ordered_by(self.digests)

    def in_order_of_identities(self) -> ImageSet:
        """Like `shuffled`, but the order is the same at any size, and so is a split that follows from it."""
        assert self.identities is not None
        return self._ordered_by(self.identities.numpy())

    def _ordered_by(self, hashes: NDArray[np.int64]) -> ImageSet:
        order = np.argsort(hashes.view(np.uint64), kind="stable")
        return self.take(order[np.random.default_rng(0).permutation(len(self))])

    def split(self, share: float, seed: int) -> tuple[ImageSet, ImageSet]:
        """The rest, and a random `share` of each class. Every class keeps at least one image in the rest."""
        counts = np.bincount(self.labels.numpy())
        held = self._rank_in_class(seed) < np.minimum((counts * share).round(), counts - 1)[self.labels.numpy()]
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))

    def per_class(self, count: int, seed: int) -> ImageSet:
        """At most `count` random images of each class."""
        return self.take(np.flatnonzero(self._rank_in_class(seed) < count))

    def _rank_in_class(self, seed: int) -> NDArray[np.intp]:
        labels = self.labels.numpy()
        order = np.lexsort((np.random.default_rng(seed).random(len(self)), labels))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(self)) - np.searchsorted(labels[order], labels[order])
        return ranks

    def fitted(self, shape: Shape, *, identify: bool = False) -> ImageSet:
        """The set in that shape. Streamed images are already read in it."""
        if isinstance(self.images, Stream):
            return self
        images = shape.fit(self.images)
        return replace(self, images=images, identities=shape.identities(self.images, images) if identify else None)

    def with_classes(self, classes: Sequence[str]) -> ImageSet:
        """The labels renumbered to positions in `classes`, matched by name. An unlabelled set stays as it is."""
        if not self.classes:
            return self
        exact = {name: index for index, name in enumerate(classes)}
        loose = {class_key(name): index for name, index in exact.items()}
        renumber = torch.tensor([exact.get(name, loose.get(class_key(name), -1)) for name in self.classes])
        if unknown := [self.classes[label] for label in self.labels.unique() if renumber[label] < 0]:
            raise ValueError(
                f"{self.name} has classes that the source lacks: {', '.join(map(repr, unknown[:10]))}. "
                "If its folders are not classes, put unlabelled: before its path"
            )
        return replace(self, labels=renumber[self.labels], classes=tuple(classes))

    def only_classes(self, positions: list[int]) -> ImageSet:
        """The images of some classes, with labels that count those classes alone."""
        kept = self.take(np.flatnonzero(np.isin(self.labels.numpy(), positions)))
        return kept.with_classes([self.classes[position] for position in positions])

    def channel_statistics(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and standard deviation on a scale of 0 to 1, from the first 10 million pixels."""
        sample = self.images[: math.ceil(10_240_000 / math.prod(self.images.shape[2:]))]
        levels = torch.arange(256, dtype=torch.float64) / 255
        counts = torch.stack([channel.flatten().bincount(minlength=256) for channel in sample.unbind(1)])
        shares = counts.double() / counts.sum(1, keepdim=True)
        mean = shares @ levels
        std = (shares * (levels - mean[:, None]).square()).sum(1).sqrt()
        return mean.tolist(), torch.where(std > 0, std, 1).tolist()


def joined(sets: Sequence[ImageSet]) -> ImageSet:
    """Labelled sets of one shape as one set, with the classes of them all."""
    if len(sets) == 1:
        return sets[0]
    names = {class_key(name): name for each in reversed(sets) for name in each.classes}
    same = len({each.classes for each in sets}) == 1
    classes = sets[0].classes if same else number_labels(list(names.values()))[1]
    streams = [each.images for each in sets if isinstance(each.images, Stream)]
    identities = [each.identities for each in sets if each.identities is not None]
    return ImageSet(
        identities=torch.cat(identities) if len(identities) == len(sets) else None,
        name="+".join(each.name for each in sets),
        images=Stream.joined(streams) if len(streams) == len(sets) else torch.cat([each.images[:] for each in sets]),
        labels=torch.cat([each.with_classes(classes).labels for each in sets]),
        classes=classes,
        partial=any(each.partial for each in sets),
    )
