"""What the trials of one job share."""

import math
import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from oodcast.datasets import Images
from oodcast.harness.plan.model import Plan, SetInfo, Trial, View
from oodcast.harness.store.labels import load_labels
from oodcast.harness.store.run import Run
from oodcast.harness.train.nets import initial_model
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.stop import Stop
from oodcast.models import Classifier

DEVICE_BYTES = 2**31
"""Sets stay on the device up to this size in all."""
META_BYTES = 2**30
"""Meta-sets are kept for the job's next trials up to this size in all, and made again beyond it."""


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has held so far: of the GPU, or else of RAM."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@dataclass(kw_only=True)
class Context:
    run: Run
    plan: Plan
    ranks: Ranks
    read_images: Callable[[str], Images]
    """From a fingerprint."""
    stop: Stop = field(default_factory=Stop)
    _images: dict[str, Images] = field(default_factory=dict)
    _labels: dict[str, Tensor] = field(default_factory=dict)
    _meta: dict[tuple[str, int], Tensor] = field(default_factory=dict)

    def labels(self, info: SetInfo) -> Tensor:
        if info.fingerprint not in self._labels:
            self._labels[info.fingerprint] = torch.from_numpy(load_labels(self.run, info.fingerprint))
        return self._labels[info.fingerprint]

    def images(self, info: SetInfo) -> Images:
        if info.fingerprint not in self._images:
            found = self.read_images(info.fingerprint)
            if (
                isinstance(found, Tensor)
                and sum(math.prod(each.shape) for each in (found, *self._images.values())) <= DEVICE_BYTES
            ):
                found = found.to(self.ranks.device)
            self._images[info.fingerprint] = found
        return self._images[info.fingerprint]

    def meta_images(self, view: View, index: int, make: Callable[[], Tensor]) -> Tensor:
        key = (view.meta_fingerprint, index)
        if key in self._meta:
            return self._meta[key]
        images = make()
        if (len(self._meta) + 1) * images.nbytes <= META_BYTES:
            self._meta[key] = images
        return images

    def initial_model(self, trial: Trial) -> Classifier:
        return initial_model(self.plan.setups[trial.setup], self.plan.suite(trial), trial.seed, self.ranks.device)
