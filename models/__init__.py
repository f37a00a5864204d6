"""Nets: timm's, LeNet, the MLP, wide residual nets, and their variance-preserving forms."""

from oodcast.models.classifier import Classifier
from oodcast.models.create import create_model, is_variance_preserving
from oodcast.models.whitening import GroupWhitening

__all__ = ["Classifier", "GroupWhitening", "create_model", "is_variance_preserving"]
