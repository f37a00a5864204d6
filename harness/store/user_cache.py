"""What `estimate` keeps between calls: models' outputs, and the witnesses' features and weights."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from oodcast.harness.errors import BadInput
from oodcast.harness.store.cache import Cache

LIMIT_GB = 5.0


def cache_folder() -> Path:
    return Path(os.environ.get("OODCAST_CACHE") or user_cache_path("oodcast")).expanduser() / "estimates"


def limit_bytes() -> int:
    text = os.environ.get("OODCAST_CACHE_GB") or str(LIMIT_GB)
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise BadInput(f"OODCAST_CACHE_GB must be a number of gigabytes, and not {text!r}")


def cached_files() -> dict[Path, int]:
    """With their sizes, from the one that was last used longest ago."""
    facts = {}
    for file in cache_folder().glob(f"shared-{'[0-9a-f]' * 16}.pt"):
        with suppress(OSError):  # Another process may have removed it.
            facts[file] = file.stat()
    return {file: facts[file].st_size for file in sorted(facts, key=lambda file: facts[file].st_mtime_ns)}


def trim(limit: int) -> None:
    files = cached_files()
    size = sum(files.values())
    for file, own in files.items():
        if size <= limit:
            return
        with suppress(OSError):
            file.unlink()
        size -= own


class UserCache(Cache):
    """What it has made in this call also stays in memory, so a full or read-only disk costs no second pass."""

    def __init__(self) -> None:
        super().__init__()
        self.limit = limit_bytes()
        if self.limit:
            with suppress(OSError):
                cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
                self.folder = cache_folder()

    def get(self, key: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        if key not in self.unwritten:
            self.unwritten[key] = super().get(key, make)
            if self.folder:
                with suppress(OSError):
                    os.utime(self.folder / f"{key}.pt")
                trim(self.limit)
        return self.unwritten[key]
