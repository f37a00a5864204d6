"""Estimates that learn on the source how often a given confidence is right."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.estimators.base import Estimator, Outputs, Source

BINS = 10
type Array = NDArray[np.float64]


class ImportanceWeighting(Estimator):
    """Source correctness, reweighted to the target's histogram of confidence over 10 equal bins.

    The IM baseline of "Leveraging Unlabeled Data to Predict Out-of-Distribution Performance". A bin that the
    source never reaches has no ratio. It takes the accuracy of the nearest bin that has one, the lower on a tie.
    """

    name = "im"

    def fit(self, source: Source) -> None:
        bins = _bins(source)
        counts = bins.bincount(minlength=BINS)
        filled = counts.nonzero()[:, 0]
        nearest = filled[(torch.arange(BINS)[:, None] - filled).abs().argmin(1)]
        self.accuracies = (bins.bincount(source.correct.double(), minlength=BINS) / counts)[nearest]

    def predict(self, target: Outputs) -> float:
        return self.accuracies[_bins(target)].mean().item()


def _bins(outputs: Outputs) -> Tensor:
    return (outputs.confidence * BINS).long().clamp_max(BINS - 1)


class CalibratedConfidence(Estimator):
    """NannyML's confidence-based performance estimation.

    Each class's probability is calibrated against the rest by isotonic regression, rows are renormalised, and
    the estimate is the mean calibrated probability of the class first predicted. A class stays as it is where
    its AUROC is above 0.999, or where calibration does not lower the expected calibration error on held-out
    tenths of the source. With fewer than 10 samples on a side there is no such tenth.
    """

    name = "cbpe"

    def fit(self, source: Source) -> None:
        columns = [
            (p, (source.labels == label).double().numpy()) for label, p in enumerate(source.probabilities.T.numpy())
        ]
        self.curves = {label: _isotonic(*column) for label, column in enumerate(columns) if _calibration_helps(*column)}

    def predict(self, target: Outputs) -> float:
        calibrated = target.probabilities.numpy().copy()
        for label, curve in self.curves.items():
            calibrated[:, label] = np.interp(calibrated[:, label], *curve)
        own, total = calibrated[np.arange(len(target)), target.logits.argmax(1)], calibrated.sum(1)
        return float(np.divide(own, total, out=np.full(len(own), 1 / calibrated.shape[1]), where=total > 0).mean())


def _isotonic(probabilities: Array, truth: Array) -> tuple[Array, Array]:
    from scipy.optimize import isotonic_regression

    points, place, counts = np.unique(probabilities, return_inverse=True, return_counts=True)
    return points, isotonic_regression(np.bincount(place, truth) / counts, weights=counts).x


def _calibration_helps(probabilities: Array, truth: Array) -> bool:
    order = np.lexsort((truth, probabilities))  # so that the tenths do not depend on the order of the rows
    probabilities, truth = probabilities[order], truth[order]
    positive, negative = np.flatnonzero(truth), np.flatnonzero(truth == 0)
    if min(len(positive), len(negative)) < 10:
        return False
    below = sum(
        np.searchsorted(probabilities[negative], probabilities[positive], side).mean() for side in ("left", "right")
    )
    if below / 2 / len(negative) > 0.999:
        return False
    rng, held_out = np.random.default_rng(0), []
    for _ in range(10):
        held = np.zeros(len(truth), dtype=bool)
        for side in (positive, negative):
            held[rng.choice(side, len(side) // 10, replace=False)] = True
        curve = _isotonic(probabilities[~held], truth[~held])
        held_out.append((truth[held], probabilities[held], np.interp(probabilities[held], *curve)))
    seen, before, after = map(np.concatenate, zip(*held_out, strict=True))
    return _calibration_error(after, seen) < _calibration_error(before, seen)


def _calibration_error(probabilities: Array, truth: Array) -> float:
    """Over 10 bins of equal count."""
    gaps = (probabilities - truth)[np.argsort(probabilities, kind="stable")]
    return float(sum(abs(part.sum()) for part in np.array_split(gaps, BINS)) / len(gaps))
