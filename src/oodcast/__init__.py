"""Benchmark label-free predictions of how image classifiers do under distribution shift."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodcast.harness.api.estimate.loaders import estimate
    from oodcast.harness.reduce.pick import pick
    from oodcast.harness.store.results import load_results
    from oodcast.harness.api.models import load_model

__all__ = ["estimate", "load_model", "load_results", "pick"]
__version__ = "0.1.0"

# Loaded on first use, so that `oodcast --help` and `oodcast status` wait for neither pandas nor torch.
_HOMES = {"estimate": "oodcast.harness.api.estimate.loaders", "load_model": "oodcast.harness.api.models", "load_results": "oodcast.harness.store.results", "pick": "oodcast.harness.reduce.pick"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oodcast' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
