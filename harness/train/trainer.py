"""The one trainer, for every model, device and number of ranks."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from oodcast.datasets import Images
from oodcast.datasets.augment import DRAWS, augment, resized_crop
from oodcast.datasets.stream import prefetch
from oodcast.harness.plan.schema import TrainConfig
from oodcast.harness.train.nets import seed_torch
from oodcast.harness.train.optimizer import Optimizer
from oodcast.harness.train.ranks import GlobalBatchNorm, Ranks
from oodcast.models import Classifier

CHUNK_VALUES = 2**20
CHUNK_STEPS = 32


class Trainer:
    """Trains a chunk of steps at a time: a chunk is augmented at once, and the host waits only at its end.

    Order and augmentation follow from the seed and the step, so a resumed or sharded run meets the same
    batches. An epoch leaves out the images that do not fill a batch, different ones each time.
    """

    def __init__(
        self, model: Classifier, images: Images, labels: Tensor, recipe: TrainConfig, seed: int, ranks: Ranks
    ) -> None:
        self.model, self.images, self.labels = model, images, labels
        self.recipe, self.seed, self.ranks = recipe, seed, ranks
        self.batch = min(recipe.batch_size, len(labels))
        self.epoch_steps = len(labels) // self.batch
        self.total_steps = recipe.steps_on(len(labels))
        self.chunk_steps = min(CHUNK_STEPS, max(1, CHUNK_VALUES // (self.batch * math.prod(images.shape[1:]))))
        self.step = 0
        self.loss_sums: list[float] = []
        """Over the steps of each epoch so far."""
        self._order = (-1, torch.empty(0))

        if recipe.freeze_backbone:
            head = {parameter for layer in model.heads() for parameter in layer.parameters()}
            for parameter in set(model.parameters()) - head:
                parameter.requires_grad_(False)
        self.optimizer = Optimizer(model.parameters(), recipe)
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=recipe.precision == "float16")
        self.net: nn.Module = model.net
        self.statistics: AbstractContextManager[Any] = nullcontext()
        if ranks.size > 1:
            self.net = DistributedDataParallel(model.net, find_unused_parameters=True)
            self.statistics = GlobalBatchNorm()

    @property
    def diverged(self) -> bool:
        return bool(self.loss_sums) and not math.isfinite(self.loss_sums[-1])

    @property
    def finished(self) -> bool:
        return self.step >= self.total_steps or self.diverged

    @property
    def curve(self) -> list[float]:
        """The mean running loss of each epoch."""
        steps = self.epoch_steps
        return [total / min(steps, self.step - epoch * steps) for epoch, total in enumerate(self.loss_sums)]

    def learning_rate(self, step: int) -> float:
        warmup = round(self.recipe.warmup_epochs * self.epoch_steps)
        if step < warmup:
            return self.recipe.lr * (step + 1) / warmup
        return self.recipe.lr * (1 + math.cos(math.pi * (step - warmup) / (self.total_steps - warmup))) / 2

    def advance(self) -> None:
        """Train one chunk."""
        if self.step % self.epoch_steps == 0:
            self.loss_sums.append(0.0)
        self.model.train(not self.recipe.freeze_backbone)
        losses = [self._update(inputs, labels) for inputs, labels in self._batches()]
        self.loss_sums[-1] += self.ranks.sum(torch.stack(losses).sum()).item() / self.ranks.size

    def _rows(self, step: int) -> Tensor:
        """This rank's images of the chunk that starts at `step`, a row for each step. No chunk crosses an epoch."""
        epoch, first = divmod(step, self.epoch_steps)
        steps = min(self.chunk_steps, self.epoch_steps - first, self.total_steps - step)
        if self._order[0] != epoch:
            order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.labels))
            self._order = (epoch, torch.from_numpy(order))
        return self._mine(self._order[1][first * self.batch : (first + steps) * self.batch].view(steps, self.batch))

    def _mine(self, values: Tensor) -> Tensor:
        return values[:, self.ranks.rank :: self.ranks.size]

    def _batches(self) -> list[tuple[Tensor, Tensor]]:
        recipe, device, rng = self.recipe, self.ranks.device, np.random.default_rng([self.seed, 1, self.step])
        rows = self._rows(self.step)
        images, labels = self.images[rows.flatten()].to(device), self.labels[rows.flatten()].to(device)
        prefetch(self.images, self._rows(self.step + len(rows)).flatten())

        def draws() -> Tensor:
            everyones = torch.from_numpy(rng.random((len(rows), self.batch, DRAWS), dtype=np.float32))
            return self._mine(everyones).flatten(0, 1).to(device)

        images = augment(images, draws(), shift=recipe.shift, hflip=recipe.hflip, vflip=recipe.vflip)
        # Dropout draws from torch's own generator. Seeding it for each chunk leaves it no state to save.
        seed_torch(int(rng.integers(2**62)) + self.ranks.rank)
        if recipe.crop_area:
            images = resized_crop(images, draws(), recipe.crop_area)
        return list(zip(self.model.normalise(images).chunk(len(rows)), labels.chunk(len(rows)), strict=True))

    def _update(self, inputs: Tensor, labels: Tensor) -> Tensor:
        precision = self.recipe.precision
        mixed = (
            nullcontext() if precision == "float32" else torch.autocast(inputs.device.type, getattr(torch, precision))
        )
        with mixed, self.statistics:
            loss = cross_entropy(self.net(inputs), labels)
        if self.ranks.size > 1:
            # DDP gives all ranks one weight, but their shards may differ in size.
            loss = loss * (len(labels) * self.ranks.size / self.batch)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer, self.learning_rate(self.step))  # type: ignore[arg-type]
        self.scaler.update()
        self.optimizer.zero_grad()
        self.step += 1
        return loss.detach()

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scaler")}
        return parts | {"step": self.step, "loss_sums": self.loss_sums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("model", "optimizer", "scaler"):
            getattr(self, name).load_state_dict(state[name])
        self.step, self.loss_sums = state["step"], state["loss_sums"]
