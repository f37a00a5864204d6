"""The one trainer, for every model, device and number of ranks."""

import math
from typing import Any

import torch
from torch import Tensor

from oodcast.datasets import Images
from oodcast.harness.runtime.devices import numerics, upload
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.batches import Batches
from oodcast.harness.train.inplace import InPlaceLinear, plain_linear_layers
from oodcast.harness.train.losses import Curve, UnreadLosses
from oodcast.harness.train.probe import head_and_features
from oodcast.harness.train.replay import Replayed
from oodcast.harness.train.step import Step
from oodcast.models import Classifier

LEAST_REPLAYED_STEPS = 20
"""A shorter training would spend more on its graph than the graph saves."""


class Trainer:
    """Trains a chunk of steps at a time. A chunk is augmented at once."""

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
        """`fast_gpu` trains in TF32 and channels-last, and replays the step as a CUDA graph where it can."""
        self.model, self.recipe, self.ranks, self.fast_gpu = model, recipe, ranks, fast_gpu
        self.stepped, images = head_and_features(model, images, recipe, ranks) or (model, images)
        """What a step runs: the model, or its last layer alone, which is then given features in place of images."""
        self.batches = Batches(images, labels, recipe, seed, ranks)
        self.epoch_steps = self.batches.epoch_steps
        self.total_steps = recipe.steps_on(len(labels))
        self.step = 0
        """On a GPU, the last steps may still be queued."""
        self.losses = Curve(self.epoch_steps)
        self.unread = UnreadLosses([self.losses], ranks)

        if recipe.freeze_backbone:
            head = {parameter for layer in model.heads() for parameter in layer.parameters()}
            for parameter in set(model.parameters()) - head:
                parameter.requires_grad_(False)
        on_cpu, alone = ranks.device.type == "cpu", ranks.size == 1
        if on_cpu or fast_gpu:
            self.stepped.lay_out_for_training(self.batches.size, images.shape[1:])
        in_place = on_cpu and alone and recipe.is_plain_sgd and not fast_gpu
        self.in_place = InPlaceLinear(plain_linear_layers(self.stepped.net) if in_place else [])
        self.plain_step = Step(self.stepped, recipe, ranks, self.batches.size, self.in_place)
        # The check of a graph undoes a step, and float16's loss scaler offers no way to do that.
        replayed = fast_gpu and alone and recipe.precision != "float16" and self.total_steps >= LEAST_REPLAYED_STEPS
        self.replayed = Replayed(self.plain_step) if replayed else None
        self.modes = {"tf32"} if fast_gpu else set()
        """The ways in which any of its steps left the plain path."""

    @property
    def diverged(self) -> bool:
        return self.losses.diverged

    @property
    def finished(self) -> bool:
        return self.step >= self.total_steps or self.diverged

    @property
    def curve(self) -> list[float]:
        """The mean running loss of each epoch."""
        self.unread.read()
        return self.losses.means

    def skip_to(self, step: int, curve: list[float]) -> None:
        """Go on from where another trainer ended, with this `curve`."""
        self.step = step
        self.losses.start_from(step, curve)

    def learning_rate(self, step: int) -> float:
        """Each cycle has the whole schedule."""
        warmup, length = round(self.recipe.warmup_epochs * self.epoch_steps), self.batches.cycle_steps
        step %= length
        if step < warmup:
            return self.recipe.lr * (step + 1) / warmup
        if self.recipe.lr_decay:
            return self.recipe.lr * self.recipe.lr_decay ** (step // self.epoch_steps)
        return self.recipe.lr * (1 + math.cos(math.pi * (step - warmup) / (length - warmup))) / 2

    def advance(self) -> None:
        """Train one chunk."""
        self.model.train(not self.recipe.freeze_backbone)
        chunk = self.batches.chunk(self.step, self.stepped)
        rates = [self.learning_rate(step) for step in range(self.step, self.step + len(chunk))]
        self.unread.read_if_due()  # The GPU has had all the time that the chunk took to prepare.
        with self.in_place.active(), numerics(fast=self.fast_gpu):
            if self.replayed:
                on_device = upload(torch.tensor(rates), self.ranks.device)
                self.unread.add(list(map(self.replayed, chunk, on_device, strict=True)))
                self.modes |= {"graph"} if self.replayed.is_graph else set()
            else:
                self.unread.add(list(map(self.plain_step, chunk, rates, strict=True)))
        self.step += len(chunk)
        if self.finished:
            self.unread.read()

    def release(self) -> Classifier:
        """End the training. The model gets the memory layout that a loaded one has, so both round alike."""
        self.unread.read()
        self.replayed = None
        for tensor in (*self.model.parameters(), *self.model.buffers()):
            tensor.data = tensor.data.clone(memory_format=torch.contiguous_format)
        return self.model

    def state_dict(self) -> dict[str, Any]:
        """The tensors are copies. Saving a stacked trial's own would write out the whole stack."""
        self.unread.read()
        return {
            "model": {name: each.to("cpu", copy=True) for name, each in self.model.state_dict().items()},
            "optimizer": [[each.to("cpu", copy=True) for each in kind] for kind in self.plain_step.optimizer.state],
            "scaler": self.plain_step.scaler.state_dict(),
            "step": self.losses.steps,
            "loss_sums": self.losses.sums,
            "modes": sorted(self.modes),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.plain_step.optimizer.load_state_dict(state["optimizer"])
        self.plain_step.scaler.load_state_dict(state["scaler"])
        self.step = self.losses.steps = state["step"]
        self.losses.sums = state["loss_sums"]
        self.modes |= set(state.get("modes", []))  # Format 1 has none.
