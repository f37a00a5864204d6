"""Estimators by name."""

import difflib
from collections.abc import Callable
from functools import partial
from typing import Any

from oodcast.estimators import confidence, derivatives, frechet, projnorm, transport
from oodcast.estimators.base import Estimator, Score

BUILT_IN: dict[str, Callable[..., Estimator | Score]] = {
    "hess_grad": derivatives.HessGrad,
    "hess_grad_unit": derivatives.HessGradUnit,
    "ac": confidence.AverageConfidence,
    "doc": confidence.DifferenceOfConfidence,
    "entropy_0.1": partial(confidence.LowEntropy, 0.1),
    "entropy_0.3": partial(confidence.LowEntropy, 0.3),
    "nuclear": confidence.NuclearNorm,
    "cot": transport.ConfidenceTransport,
    "cot_gap": transport.ConfidenceTransportGap,
    "fid": frechet.FrechetDistance,
    "projnorm": projnorm.ProjNorm,
}


def create_estimator(name: str, **options: Any) -> Estimator | Score:
    """A new, unfitted estimator. `options` go to its constructor."""
    if name not in BUILT_IN:
        known = difflib.get_close_matches(name, BUILT_IN) or BUILT_IN
        raise ValueError(f"unknown estimator {name!r}; try {', '.join(known)}")
    return BUILT_IN[name](**options)
