"""Packs: the trials that one job runs, so that imports, data and the device are paid for once."""

from oodcast.harness.plan.model import Trial


def deal(trials: list[Trial], count: int) -> list[list[Trial]]:
    """Like cards. Neighbours in a plan cost much the same, so the packs do too, and each goes seed by seed."""
    return [trials[start::count] for start in range(min(count, len(trials)))]
