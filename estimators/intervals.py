"""The empirical 90% intervals of oodcast's own estimators."""

import math

from oodcast.estimators.base import Bounded

NORMAL_QUANTILE = 1.645
"""Half a 90% interval, in standard deviations."""
WIDEST = 0.3
"""A wider interval comes with a doubt."""
TOO_FEW = "there are too few images"


def share_variance(share: float, count: float) -> float:
    """With two more hits and two more misses, so that a few images never look certain."""
    smoothed = (share * count + 2) / (count + 4)
    return smoothed * (1 - smoothed) / (count + 4)


def sampling_error(variance: float) -> float:
    """Half of a normal 90% interval."""
    return NORMAL_QUANTILE * math.sqrt(variance)


def weighted(risks: dict[str, float], widths: tuple[float, ...]) -> dict[str, float]:
    return {cause: width * risk for (cause, risk), width in zip(risks.items(), widths, strict=True)}


def with_interval(accuracy: float, causes: dict[str, float]) -> Bounded:
    """Each cause adds its amount to half the interval. The largest is named if the interval is too wide."""
    half = sum(causes.values())
    doubt = max(causes, key=causes.__getitem__) if 2 * half > WIDEST else ""
    return Bounded(accuracy, max(0, accuracy - half), min(1, accuracy + half), doubt)
