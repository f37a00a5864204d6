"""The one trainer, for every model, device and number of ranks."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel

from oodcast.datasets import Images
from oodcast.harness.runtime.ranks import GlobalBatchNorm, Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.batches import Batch, Batches
from oodcast.harness.train.inplace import InPlaceLinear, plain_linear_layers
from oodcast.harness.train.optimizer import Optimizer
from oodcast.harness.train.replay import Replayed
from oodcast.models import Classifier
from oodcast.models.outputs import run_net


class Trainer:
    """Trains a chunk of steps at a time: a chunk is augmented at once, and the host waits only at its end."""

    def __init__(
        self,
        model: Classifier,
        images: Images,
        labels: Tensor,
        recipe: TrainConfig,
        seed: int,
        ranks: Ranks,
        *,
        fast_gpu: bool = False,
    ) -> None:
        """`fast_gpu` replays the step as a CUDA graph where it can, and lets mixed precision go channels-last."""
        self.model, self.recipe, self.ranks = model, recipe, ranks
        self.batches = Batches(images, labels, recipe, seed, ranks)
        self.epoch_steps = self.batches.epoch_steps
        self.total_steps = recipe.steps_on(len(labels))
        self.step = 0
        self.loss_sums: list[float] = []
        """Over the steps of each epoch so far."""

        if recipe.freeze_backbone:
            head = {parameter for layer in model.heads() for parameter in layer.parameters()}
            for parameter in set(model.parameters()) - head:
                parameter.requires_grad_(False)
        on_cpu = ranks.device.type == "cpu"
        if on_cpu or (fast_gpu and recipe.precision != "float32"):
            model.lay_out_for_training(self.batches.size, images.shape[1:])
        lone_sgd = recipe.optimizer == "sgd" and ranks.size == 1
        # float16's loss scaling makes the host wait at every step.
        replayed = fast_gpu and lone_sgd and recipe.precision != "float16"
        in_place = on_cpu and lone_sgd and recipe.precision == "float32" and not replayed
        self.in_place = InPlaceLinear(plain_linear_layers(model.net) if in_place else [])
        self.update: Callable[[Batch, float], Tensor] = Replayed(self._update) if replayed else self._update
        self.optimizer = Optimizer(model.parameters(), recipe, self.in_place)
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=recipe.precision == "float16")
        self.net: nn.Module = model.net
        self.gives_logits = False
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
        return [total / self._steps_in(epoch) for epoch, total in enumerate(self.loss_sums)]

    def _steps_in(self, epoch: int) -> int:
        return min(self.epoch_steps, self.step - epoch * self.epoch_steps)

    def skip_to(self, step: int, curve: list[float]) -> None:
        """Go on from where another trainer ended, with this `curve`."""
        self.step = step
        self.loss_sums = [mean * self._steps_in(epoch) for epoch, mean in enumerate(curve)]

    def learning_rate(self, step: int) -> float:
        """Each cycle has the whole schedule."""
        warmup, length = round(self.recipe.warmup_epochs * self.epoch_steps), self.batches.cycle_steps
        step %= length
        if step < warmup:
            return self.recipe.lr * (step + 1) / warmup
        return self.recipe.lr * (1 + math.cos(math.pi * (step - warmup) / (length - warmup))) / 2

    def advance(self) -> None:
        """Train one chunk."""
        if self.step % self.epoch_steps == 0:
            self.loss_sums.append(0.0)
        self.model.train(not self.recipe.freeze_backbone)
        with self.in_place.active():
            chunk = enumerate(self.batches.chunk(self.step, self.model), self.step)
            losses = [self.update(batch, self.learning_rate(step)) for step, batch in chunk]
        self.step += len(losses)
        self.loss_sums[-1] += self.ranks.sum(torch.stack(losses).sum()).item() / self.ranks.size

    def _logits(self, inputs: Tensor) -> Tensor:
        """The first step shows whether the net gives plain logits. If so, the others call it with no overhead."""
        if self.gives_logits:
            logits: Tensor = self.net(inputs)
            return logits
        _, logits, adapted, _ = run_net(self.net, inputs, len(self.model.classes))
        self.gives_logits = not adapted
        return logits

    def _update(self, batch: Batch, lr: float | Tensor) -> Tensor:
        precision, device = self.recipe.precision, self.ranks.device.type
        kind = getattr(torch, precision)
        mixed = nullcontext() if precision == "float32" else torch.autocast(device, kind, cache_enabled=False)
        with mixed, self.statistics:
            logits = self._logits(batch.inputs)
            loss = cross_entropy(logits, batch.labels)
            if batch.partners is not None and batch.kept is not None:
                loss = batch.kept * loss + (1 - batch.kept) * cross_entropy(logits, batch.partners)
        if self.ranks.size > 1:
            # DDP gives all ranks one weight, but their shards may differ in size.
            loss = loss * (len(logits) * self.ranks.size / self.batches.size)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer, lr)  # type: ignore[arg-type]
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss.detach()

    def release(self) -> Classifier:
        """End the training. The model gets the memory layout that a loaded one has, so both round alike."""
        for parameter in self.model.parameters():
            parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
        return self.model

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scaler")}
        return parts | {"step": self.step, "loss_sums": self.loss_sums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in ("model", "optimizer", "scaler"):
            getattr(self, name).load_state_dict(state[name])
        self.step, self.loss_sums = state["step"], state["loss_sums"]
