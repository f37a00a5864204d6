"""The labels of each set, in the row order of its stored logits. With them, scoring logits needs no images."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from oodcast.harness.store import hdf5
from oodcast.harness.store.run import Run

if TYPE_CHECKING:
    from oodcast.datasets import ImageSet


def save_labels(run: Run, sets: Iterable[ImageSet]) -> None:
    for images in sets:
        if not (path := run.labels(images.fingerprint)).exists():
            with hdf5.create(path) as file:
                file["labels"], file["classes"] = images.labels.int().numpy(), list(images.classes)


def load_labels(run: Run, fingerprint: str) -> NDArray[np.int64]:
    with hdf5.read(run.labels(fingerprint)) as file:
        labels: NDArray[np.int64] = file["labels"][()].astype(np.int64)
    return labels
