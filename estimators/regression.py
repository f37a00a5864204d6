"""The regression from scores to accuracy that every `Score` shares, and the subsets that it is read on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def subset_slices(count: int, size: int) -> list[slice]:
    """The fewest subsets of exactly `size` rows that cover `count` rows. They overlap evenly where they must."""
    starts = np.linspace(0, count - size, -(-count // size)).round()
    return [slice(int(start), int(start) + size) for start in starts]


@dataclass(frozen=True)
class Regression:
    """accuracy = weights[0] + weights[1:] . scores, by ordinary least squares over the meta-sets."""

    weights: Array
    r2: float
    """NaN when all meta-sets have one accuracy."""
    held_out_error: float
    """The mean absolute error on each meta-set of the line through all the others."""

    @classmethod
    def fit(cls, scores: Array, accuracies: Array) -> Regression:
        """`scores` has a row per meta-set."""
        if len(scores) < scores.shape[1] + 2:
            raise ValueError(f"fitting {scores.shape[1]} scores needs at least {scores.shape[1] + 2} meta-sets")
        # Scores differ by many orders of magnitude, and lstsq would take the smaller for rounding noise.
        centre = scores.mean(0)
        scale = np.where(np.ptp(scores, axis=0) > 0, scores.std(0), np.inf)
        standard, spread = (scores - centre) / scale, accuracies - accuracies.mean()
        solution = np.linalg.lstsq(standard, spread)[0]
        slopes = solution / scale
        residual = spread - standard @ solution
        r2 = 1 - residual @ residual / (spread @ spread) if np.ptp(accuracies) else np.nan
        leverage = 1 / len(scores) + np.einsum("ij,ji->i", standard, np.linalg.pinv(standard))
        held_out = np.abs(residual / (1 - leverage).clip(1e-9)).clip(max=1).mean()
        return cls(np.concatenate([[accuracies.mean() - slopes @ centre], slopes]), float(r2), float(held_out))

    def predict(self, scores: Array) -> float:
        """The mean over a target's subsets, a row each, clipped to [0, 1]."""
        return float(np.clip(self.weights[0] + scores.mean(0) @ self.weights[1:], 0, 1))
