"""Arrays by content key, all of which can be made again: images, meta-sets and what estimators share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from oodcast.datasets import Images, ImageSet
from oodcast.datasets.stream import Stream
from oodcast.harness.errors import Unavailable
from oodcast.harness.spec.plan import META_BYTES
from oodcast.harness.store import tensors
from oodcast.harness.store.files import Damaged


@dataclass
class Cache:
    folder: Path | None = None
    """Without one, everything stays in memory."""
    deferred: bool = False
    """Whether to write nothing before `flush`, as while a sweep is still being checked."""
    unwritten: dict[str, dict[str, Any]] = field(default_factory=dict)
    _meta_sets: dict[str, Tensor] = field(default_factory=dict)

    def get(self, key: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """A damaged file is made again. Jobs that meet a key at the same time each make it, and write the same."""
        if key in self.unwritten:
            return self.unwritten[key]
        if self.folder:
            with suppress(FileNotFoundError, Damaged):
                return dict(tensors.load(self.folder / f"{key}.pt", mmap=True))
        made = make()
        if self.folder and not self.deferred:
            with suppress(OSError):  # A shared cache may be read-only.
                tensors.save(self.folder / f"{key}.pt", made)
        else:
            self.unwritten[key] = made
        return made

    def meta_set(self, key: str, make: Callable[[], Tensor]) -> Tensor:
        if key in self._meta_sets:
            return self._meta_sets[key]
        images = make()
        if (len(self._meta_sets) + 1) * images.nbytes <= META_BYTES:
            self._meta_sets[key] = images
        return images

    def images(self, fingerprint: str) -> Images:
        """They are memory-mapped, so all jobs on a node share one copy."""
        if not (self.folder and (path := self.folder / f"set-{fingerprint}.pt").exists()):
            raise Unavailable(f"this work needs images, and the cache {self.folder} lacks the set {fingerprint}")
        content = tensors.load(path, mmap=True)
        return Stream.from_dict(content) if isinstance(content, dict) else content

    def has_images(self, fingerprint: str) -> bool:
        try:
            self.images(fingerprint)
        except Unavailable, Damaged:
            return False
        return True

    def flush(self, sets: list[ImageSet]) -> None:
        """Jobs read the cache and not the original files, so data that changes later cannot reach them."""
        assert self.folder
        for key, content in self.unwritten.items():
            tensors.save(self.folder / f"{key}.pt", content)
        for each in sets:
            path = self.folder / f"set-{each.fingerprint}.pt"
            if isinstance(each.images, Stream):  # It is written every time, since the same images may have moved.
                tensors.save(path, each.images.to_dict())
            elif not self.has_images(each.fingerprint):
                tensors.save(path, each.images)
