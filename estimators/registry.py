"""Estimators by name: ours, and those that packages add under the entry point group `oodcast.estimators`."""

import difflib
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from oodcast.estimators import (
    agreement,
    calibration,
    confidence,
    derivatives,
    dispersion,
    frechet,
    gdscore,
    invariance,
    logits,
    projnorm,
    recentred,
    source_free,
    suitability,
    thresholds,
    transport,
    variants,
)
from oodcast.estimators.base import Estimator, Score, SweepEstimator
from oodcast.estimators.witness.method import ScratchWitness, Witness

AnyEstimator = Estimator | Score | SweepEstimator
BUILT_IN: dict[str, Callable[..., AnyEstimator]] = {
    "source_accuracy": confidence.SourceAccuracy,
    "ac": confidence.AverageConfidence,
    "doc": confidence.DifferenceOfConfidence,
    "entropy_0.1": partial(confidence.LowEntropy, 0.1),
    "entropy_0.3": partial(confidence.LowEntropy, 0.3),
    "nuclear": confidence.NuclearNorm,
    "atc_mc": thresholds.ThresholdedConfidence,
    "atc_ne": thresholds.ThresholdedEntropy,
    "atc_dist": thresholds.DistanceChecked,
    "cot": transport.ConfidenceTransport,
    "cot_gap": transport.ConfidenceTransportGap,
    "cott": transport.ThresholdedTransport,
    "im": calibration.ImportanceWeighting,
    "cbpe": calibration.CalibratedConfidence,
    "suitability": suitability.Suitability,
    "source_free": source_free.SourceFree,
    "invariance": invariance.NeighbourhoodInvariance,
    "recentred": recentred.Recentred,
    "witness": Witness,
    "witness_scratch": ScratchWitness,
    "hess_grad": derivatives.HessGrad,
    "hess_grad_unit": derivatives.HessGradUnit,
    "doe": confidence.DifferenceOfEntropy,
    "softmax_corr": confidence.SoftmaxCorrelation,
    "mano": logits.MatrixNorm,
    "mde": logits.MetaDistributionEnergy,
    "dispersion": dispersion.Dispersion,
    "gdscore": gdscore.GradientScore,
    "fid": frechet.FrechetDistance,
    "projnorm": projnorm.ProjNorm,
    "gde": agreement.SeedAgreement,
    "aline_s": partial(agreement.AgreementLine, False),
    "aline_d": partial(agreement.AgreementLine, True),
}
VERSIONS = dict.fromkeys(BUILT_IN, 1) | {"witness": 3, "witness_scratch": 3}
"""Raise an estimator's number when it starts to give another result. Runs then compute its estimates again."""


def split_variants(name: str) -> tuple[str, list[str]]:
    """`cot+ts+reg` is `cot` with `ts` and `reg`."""
    base = re.sub(r"(\+ts|\+reg)+$", "", name)
    return base, name[len(base) :].split("+")[1:]


def find_estimator(name: str) -> Callable[..., AnyEstimator]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    installed = entry_points(group="oodcast.estimators")
    if name not in installed.names:
        known = [*BUILT_IN, *sorted(installed.names)]
        raise ValueError(
            f"unknown estimator {name!r}; try {', '.join(difflib.get_close_matches(name, known) or known)}"
        )
    found: Callable[..., AnyEstimator] = installed[name].load()
    return found


def with_variants(method: object, wanted: list[str]) -> AnyEstimator:
    if not isinstance(method, AnyEstimator):
        raise ValueError(f"{type(method).__name__} is neither an oodcast.estimators.Estimator nor a Score")
    method.name = str(getattr(method, "name", type(method).__name__))
    for variant in wanted:
        if isinstance(method, Estimator):
            method = variants.ScaledEstimator(method) if variant == "ts" else variants.Regressed(method)
        elif isinstance(method, Score) and variant == "ts":
            method = variants.ScaledScore(method)
        else:
            raise ValueError(
                f"{method.name} cannot take +{variant}: it is not a direct estimate from one model's logits"
            )
    return method


def create_estimator(name: str, **options: Any) -> AnyEstimator:
    """A new, unfitted estimator, such as `cot` or `cot+ts`. `options` go to its constructor."""
    base, wanted = split_variants(name)
    return with_variants(find_estimator(base)(**options), wanted)
