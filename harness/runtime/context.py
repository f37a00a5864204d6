"""What the trials of one job share."""

import math
import resource
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from oodcast.datasets import Images
from oodcast.harness.code import is_user_code
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.runtime.stop import Stop
from oodcast.harness.spec.model import ModelSpec
from oodcast.harness.spec.plan import Plan, SetInfo, Trial
from oodcast.harness.store.cache import Cache
from oodcast.harness.store.labels import load_labels
from oodcast.harness.store.run import Run
from oodcast.models import Classifier

DEVICE_BYTES = 2**31
"""Sets stay on the device up to this size in all."""


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has held so far: of the GPU, or else of RAM."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def initial_spec(run: Run, plan: Plan, trial: Trial) -> ModelSpec:
    """Once the trial is trained, a user's net comes from the run's copy of its file."""
    spec, folder = plan.initial_model(trial), run.trial(trial)
    if is_user_code(spec.model.name) and folder.training.exists():
        return replace(spec, model=replace(spec.model, name=nets.code_as_trained(folder)))
    return spec


@dataclass
class Sets:
    """Images and labels, each read once. The two functions take a set's fingerprint."""

    read_images: Callable[[str], Images]
    read_labels: Callable[[str], Tensor]
    device: torch.device = nets.CPU
    _images: dict[str, Images] = field(default_factory=dict)
    _labels: dict[str, Tensor] = field(default_factory=dict)

    def labels(self, info: SetInfo) -> Tensor:
        if info.fingerprint not in self._labels:
            self._labels[info.fingerprint] = self.read_labels(info.fingerprint)
        return self._labels[info.fingerprint]

    def images(self, info: SetInfo) -> Images:
        if info.fingerprint not in self._images:
            found = self.read_images(info.fingerprint)
            held = sum(math.prod(each.shape) for each in (found, *self._images.values()))
            if isinstance(found, Tensor) and held <= DEVICE_BYTES:
                found = found.to(self.device)
            self._images[info.fingerprint] = found
        return self._images[info.fingerprint]


@dataclass(kw_only=True)
class Context:
    run: Run
    plan: Plan
    ranks: Ranks
    fast_gpu: bool = False
    """`cluster.fast_gpu`, where there is a GPU."""
    stop: Stop = field(default_factory=Stop)
    read_images: Callable[[str], Images] | None = None
    """By default, images come from the run's cache."""

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.run.cache(self.plan.config.store))

    @cached_property
    def sets(self) -> Sets:
        def read_labels(fingerprint: str) -> Tensor:
            return torch.from_numpy(load_labels(self.run, fingerprint))

        return Sets(self.read_images or self.cache.images, read_labels, self.ranks.device)

    def initial_model(self, trial: Trial) -> Classifier:
        return nets.load(initial_spec(self.run, self.plan, trial), self.ranks.device, trial.seed)

    def trained_model(self, trial: Trial) -> Classifier:
        return nets.load(nets.trained_spec(self.run.trial(trial)), self.ranks.device)
