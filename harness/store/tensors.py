"""Tensors on disk: weights, checkpoints and the cache of decoded images."""

from pathlib import Path
from typing import Any

import torch

from oodcast.datasets import Images, ImageSet
from oodcast.datasets.stream import Stream
from oodcast.harness.errors import Unavailable
from oodcast.harness.store.files import reading, replacing


def save(path: Path, content: Any) -> None:
    with replacing(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # torch buries a full disk under a complaint about its position in the file.
            raise error.__context__ or error from None


def load(path: Path, *, mmap: bool = False) -> Any:
    with reading(path):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)


def cache_file(cache: Path, fingerprint: str) -> Path:
    return cache / f"set-{fingerprint}.pt"


def cache_set(cache: Path, found: ImageSet) -> None:
    """A stream is written every time, since the same images may have moved."""
    path = cache_file(cache, found.fingerprint)
    if isinstance(found.images, Stream):
        save(path, found.images.to_dict())
    elif not path.exists():
        save(path, found.images)


def cached_images(cache: Path, fingerprint: str) -> Images:
    """Memory-mapped, so all jobs on a node share one copy."""
    if not (path := cache_file(cache, fingerprint)).exists():
        raise Unavailable(f"this work needs images, and the cache lacks {path}")
    content = load(path, mmap=True)
    return Stream.from_dict(content) if isinstance(content, dict) else content
