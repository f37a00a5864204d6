"""The gradient and Hessian norms of a net that is still being trained."""

from collections.abc import Iterator

import torch

from oodcast.datasets.imageset import rows_of
from oodcast.estimators import derivative_norms
from oodcast.estimators.regression import subset_slices
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.forward import forward
from oodcast.harness.spec.plan import Suite
from oodcast.harness.store.records import EpochNorms
from oodcast.models import Classifier

MOST_IMAGES = 10_000
"""Of each set. Its rows are in a random order, so the first are a sample."""


def epoch_norms(context: Context, suite: Suite, model: Classifier, epoch: int) -> Iterator[EpochNorms]:
    """On the training set, the validation set and each target, in the subsets that `hess_grad` would take."""
    for info in filter(None, (suite.train, suite.validation, *suite.targets)):
        source, count = suite.class_subsets[info.class_subset], min(info.images, MOST_IMAGES)
        images = rows_of(context.sets.images(info), torch.arange(count))
        features, logits = forward(model.restricted(source.mask), images, context.ranks, features=True)
        size = min(count, source.meta_size(context.plan.config.meta, info))
        name = "training" if info is suite.train else info.name
        for subset, rows in enumerate(subset_slices(count, size)):
            yield EpochNorms(
                epoch, name, info.fingerprint, subset, size, *derivative_norms(features[rows], logits[rows])
            )
