"""The Frechet distance between source and target features."""

import torch
from torch import Tensor

from oodcast.estimators.base import Outputs, Score, Source


def _moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and a matrix X for which X^T X is the unbiased covariance."""
    if len(features) < 2:
        raise ValueError("a covariance needs at least 2 samples")
    features = features.double()
    mean = features.mean(0)
    return mean, (features - mean) / (len(features) - 1) ** 0.5


class FrechetDistance(Score):
    """|m_S - m_T|^2 + tr(Cov_S + Cov_T - 2 (Cov_S Cov_T)^(1/2)), on penultimate features.

    With Cov_S = R^T R and Cov_T = X^T X, the trace of the root is the sum of the singular values of X R^T.
    So the source is factored once, and singular covariances (n <= d) need no special care.
    """

    name = "fid"
    needs = ("features",)

    def fit(self, source: Source) -> None:
        self.mean, spread = _moments(source.features)
        self.factor = torch.linalg.qr(spread, mode="r").R
        self.trace = spread.square().sum()

    def score(self, subset: Outputs) -> list[float]:
        mean, spread = _moments(subset.features)
        product = spread @ self.factor.T
        gram = product.T @ product if len(product) >= product.shape[1] else product @ product.T
        root = torch.linalg.eigvalsh(gram).clamp_min(0).sqrt().sum()
        return [((mean - self.mean).square().sum() + self.trace + spread.square().sum() - 2 * root).item()]
