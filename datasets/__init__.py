"""Images in: readers, splits, batched augmentation and meta-sets."""

from oodcast.datasets.imageset import Images, ImageSet
from oodcast.datasets.loading import load
from oodcast.datasets.pixels import Shape

__all__ = ["ImageSet", "Images", "Shape", "load"]
