"""Images in: readers, splits, batched augmentation and meta-sets."""

from oodcast.datasets.imageset import Images, ImageSet
from oodcast.datasets.loading import load, load_sample
from oodcast.datasets.pixels import Shape

__all__ = ["ImageSet", "Images", "Shape", "load", "load_sample"]
