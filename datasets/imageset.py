"""A set of images held as one tensor."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate


@dataclass(frozen=True, kw_only=True)
class ImageSet:
    name: str
    images: Tensor
    """uint8, n x channels x height x width."""
    labels: Tensor
    """int64 positions in `classes`."""
    classes: tuple[str, ...]
    synthetic: bool = False
    """Whether the shift was made by a program, as corruptions are."""
    partial: bool = False
    """Whether this is only a part of the published set."""

    def __len__(self) -> int:
        return len(self.images)

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        """A hash of each image's pixels."""
        pixels = self.images.contiguous().numpy()
        return np.frombuffer(b"".join(hashlib.sha256(image).digest()[:8] for image in pixels), dtype="<u8")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the pixels, labels and class names. The set's name and place play no part."""
        header = repr((tuple(self.images.shape), self.classes)).encode()
        return hashlib.sha256(header + self.digests.tobytes() + self.labels.numpy().tobytes()).hexdigest()[:16]

    def take(self, rows: NDArray[np.intp]) -> "ImageSet":
        index = torch.from_numpy(rows)
        return replace(self, images=self.images[index], labels=self.labels[index])

    def shuffled(self) -> "ImageSet":
        """The rows in a random order that follows from the pixels alone.

        Files sorted by class would otherwise give subsets of one class, and so leak the labels. The second
        permutation spreads identical images, which the sort puts side by side.
        """
        return self.take(np.argsort(self.digests, kind="stable")[np.random.default_rng(0).permutation(len(self))])

    def split(self, share: float, seed: int) -> tuple["ImageSet", "ImageSet"]:
        """The rest, and a random `share` of each class. Every class keeps at least one image in the rest."""
        counts = np.bincount(self.labels.numpy())
        held = self._rank_in_class(seed) < np.minimum((counts * share).round(), counts - 1)[self.labels.numpy()]
        return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))

    def per_class(self, count: int, seed: int) -> "ImageSet":
        """At most `count` random images of each class."""
        return self.take(np.flatnonzero(self._rank_in_class(seed) < count))

    def _rank_in_class(self, seed: int) -> NDArray[np.intp]:
        labels = self.labels.numpy()
        order = np.lexsort((np.random.default_rng(seed).random(len(self)), labels))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(self)) - np.searchsorted(labels[order], labels[order])
        return ranks

    def resized(self, size: int, channels: int) -> "ImageSet":
        """Square images with no crop. Grey is repeated to fill the channels."""
        images = self.images
        if images.shape[1] not in (1, channels):
            raise ValueError(f"{self.name} has {images.shape[1]} channels, but data.channels is {channels}")
        if images.shape[2:] != (size, size):
            # Through float, because the uint8 kernel rounds differently from one processor to the next.
            parts = (interpolate(part.float(), size, mode="bilinear", antialias=True) for part in images.split(256))
            images = torch.cat([part.round_().byte() for part in parts])
        return replace(self, images=images.expand(-1, channels, -1, -1).contiguous())

    def with_classes(self, classes: Sequence[str]) -> "ImageSet":
        """The labels renumbered to positions in `classes`, matched by name."""
        position = {name: index for index, name in enumerate(classes)}
        unknown = [self.classes[label] for label in self.labels.unique() if self.classes[label] not in position]
        if unknown:
            raise ValueError(f"{self.name} has classes that the source lacks: {', '.join(map(repr, unknown))}")
        renumber = torch.tensor([position.get(name, -1) for name in self.classes])
        return replace(self, labels=renumber[self.labels], classes=tuple(classes))

    def channel_statistics(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and standard deviation on a scale of 0 to 1, from the first 10,000 images."""
        levels = torch.arange(256, dtype=torch.float64) / 255
        counts = torch.stack([c.flatten().bincount(minlength=256) for c in self.images[:10_000].unbind(1)])
        shares = counts.double() / counts.sum(1, keepdim=True)
        mean = shares @ levels
        std = (shares * (levels - mean[:, None]).square()).sum(1).sqrt()
        return mean.tolist(), torch.where(std > 0, std, 1).tolist()
