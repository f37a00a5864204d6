"""Label-free estimators of accuracy: a classifier's outputs in, an accuracy out."""

from oodcast.estimators.base import Bounded, Estimator, Net, Outputs, Score, Source, SweepEstimator
from oodcast.estimators.derivatives import derivative_norms
from oodcast.estimators.registry import create_estimator

__all__ = [
    "Bounded",
    "Estimator",
    "Net",
    "Outputs",
    "Score",
    "Source",
    "SweepEstimator",
    "create_estimator",
    "derivative_norms",
]
