"""Benchmark label-free predictions of how image classifiers do under distribution shift."""

from oodcast.harness.store.results import Results, load_results

__all__ = ["Results", "load_results"]
