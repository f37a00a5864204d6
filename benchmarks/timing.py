"""Timing that all the benchmarks share."""

import statistics
import time
from collections.abc import Callable

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6:.0f} MB")
"""
"""A program that runs a command, and prints the peak memory of its largest process."""


def compare(title: str, contenders: dict[str, Callable[[], object]], runs: int = 5) -> dict[str, float]:
    """Print each contender's median and range, and its ratio to the first. They take turns, so all meet one load."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"\n{title} ({runs} runs)")
    for name, times in seconds.items():
        ratio = medians[name] / next(iter(medians.values()))
        print(f"  {name:28} {medians[name]:9.4f} s  ({min(times):.4f} to {max(times):.4f})  {ratio:7.2f}x", flush=True)
    return medians
