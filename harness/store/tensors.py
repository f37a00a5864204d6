"""Tensors on disk: weights, checkpoints and the files of the cache."""

from pathlib import Path
from typing import Any

import torch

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
