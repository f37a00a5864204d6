"""Images in: readers, splits, batched augmentation and meta-sets."""

from oodcast.datasets.imageset import ImageSet

__all__ = ["ImageSet"]
