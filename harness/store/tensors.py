"""Tensors on disk: weights, checkpoints and the cache of decoded images."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from oodcast.datasets import ImageSet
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


def cache_sets(cache: Path, sets: Iterable[ImageSet]) -> None:
    """Jobs read the cache and never the original files, so data that changes later cannot reach them."""
    for images in sets:
        if not (path := cache_file(cache, images.fingerprint)).exists():
            save(path, {"images": images.images, "labels": images.labels, "classes": images.classes})


def cached_set(cache: Path, fingerprint: str) -> ImageSet:
    """Memory-mapped, so all jobs on a node share one copy."""
    return ImageSet(name=fingerprint, **load(cache_file(cache, fingerprint), mmap=True))
