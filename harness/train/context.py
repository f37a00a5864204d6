"""What the trials of one job share."""

import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from oodcast.datasets import ImageSet
from oodcast.harness.plan.model import Plan, SetInfo, Suite, Trial
from oodcast.harness.store.run import Run
from oodcast.harness.train.nets import initial_model
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.stop import Stop
from oodcast.models import Classifier

DEVICE_BYTES = 2**31
"""A set up to this size stays on the device."""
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
    read_set: Callable[[str], ImageSet]
    """From a fingerprint."""
    stop: Stop = field(default_factory=Stop)
    _sets: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    _meta: dict[tuple[str, int], Tensor] = field(default_factory=dict)

    def tensors(self, info: SetInfo) -> tuple[Tensor, Tensor]:
        """A set's images and labels."""
        if info.fingerprint not in self._sets:
            found = self.read_set(info.fingerprint)
            device = self.ranks.device if found.images.nbytes <= DEVICE_BYTES else torch.device("cpu")
            self._sets[info.fingerprint] = found.images.to(device), found.labels
        return self._sets[info.fingerprint]

    def meta_images(self, suite: Suite, index: int, make: Callable[[int], Tensor]) -> Tensor:
        key = (suite.meta_fingerprint, index)
        if key in self._meta:
            return self._meta[key]
        images = make(index)
        if (len(self._meta) + 1) * images.nbytes <= META_BYTES:
            self._meta[key] = images
        return images

    def initial_model(self, trial: Trial) -> Classifier:
        return initial_model(self.plan.setups[trial.setup], self.plan.suite(trial), trial.seed, self.ranks.device)
