"""Benchmark label-free predictions of how image classifiers do under distribution shift."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodcast.harness.estimate.loaders import estimate
    from oodcast.harness.store.results import load_results

__all__ = ["estimate", "load_results"]
__version__ = "0.1.0"

# Loaded on first use, so that `oodcast --help` and `oodcast status` wait for neither pandas nor torch.
_HOMES = {"estimate": "oodcast.harness.estimate.loaders", "load_results": "oodcast.harness.store.results"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oodcast' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
