"""One training step of one net: the loss, its gradient and the update."""

import math
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from oodcast.harness.runtime.ranks import GlobalBatchNorm, Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.batches import Batch
from oodcast.harness.train.inplace import InPlaceLinear
from oodcast.harness.train.optimizer import Optimizer
from oodcast.models import Classifier
from oodcast.models.outputs import run_net


def batch_loss(logits: Tensor, batch: Batch) -> Tensor:
    loss = cross_entropy(logits, batch.labels)
    if batch.partners is not None and batch.kept is not None:
        loss = batch.kept * loss + (1 - batch.kept) * cross_entropy(logits, batch.partners)
    return loss


class Step:
    def __init__(
        self, model: Classifier, recipe: TrainConfig, ranks: Ranks, batch_size: int, in_place: InPlaceLinear
    ) -> None:
        """`batch_size` is that of all ranks together."""
        self.model, self.precision, self.ranks, self.batch_size = model, recipe.precision, ranks, batch_size
        self.passes = recipe.passes(batch_size)
        self.optimizer = Optimizer(model.parameters(), recipe, in_place)
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=recipe.precision == "float16")
        self.net: nn.Module = model.net
        self.gives_logits = False
        self.statistics: AbstractContextManager[Any] = nullcontext()
        if ranks.size > 1:
            self.net = DistributedDataParallel(model.net, find_unused_parameters=True)
            self.statistics = GlobalBatchNorm()

    def __call__(self, batch: Batch, lr: float | Tensor) -> Tensor:
        self.optimizer.zero_grad()
        *earlier, last = self._parts(batch)
        with self.net.no_sync() if isinstance(self.net, DistributedDataParallel) else nullcontext():
            losses = [self._backward(part) for part in earlier]
        loss = sum(losses, self._backward(last))
        self.scaler.step(self.optimizer, lr)  # type: ignore[arg-type]
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss

    def _parts(self, batch: Batch) -> list[Batch]:
        """The micro-batches. Each has the same rows of the global batch, for any number of ranks."""
        if self.passes == 1:
            return [batch]
        bounds = (part * self.batch_size // self.passes for part in range(self.passes + 1))
        own = (math.ceil((bound - self.ranks.rank) / self.ranks.size) for bound in bounds)
        return [batch.rows(slice(start, stop)) for start, stop in pairwise(own)]

    def _backward(self, batch: Batch) -> Tensor:
        mixed: AbstractContextManager[Any] = nullcontext()
        if self.precision != "float32":
            mixed = torch.autocast(self.ranks.device.type, getattr(torch, self.precision), cache_enabled=False)
        with mixed, self.statistics:
            logits = self._logits(batch.inputs)
            loss = batch_loss(logits, batch)
        if self.ranks.size > 1 or self.passes > 1:
            # Every image counts the same, whatever the size of its part. DDP then takes the mean over the ranks.
            loss = loss * (len(logits) * self.ranks.size / self.batch_size)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def state(self) -> list[list[Tensor]]:
        """The tensors that a step changes, in groups of one kind."""
        return [self.optimizer.parameters, list(self.net.buffers()), *self.optimizer.state]

    def _logits(self, inputs: Tensor) -> Tensor:
        """The first step shows whether the net gives plain logits. If so, the others call it with no overhead."""
        if self.gives_logits:
            logits: Tensor = self.net(inputs)
            return logits
        _, logits, adapted, _ = run_net(self.net, inputs, len(self.model.classes))
        self.gives_logits = not adapted
        return logits
