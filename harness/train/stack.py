"""Several MLPs trained as one net, whose every tensor has a row for each trial.

One kernel then serves all of them. No row reads another, so a trial that diverges harms no other.
"""

import copy
from collections.abc import Hashable
from dataclasses import astuple, replace

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from oodcast.harness.runtime.devices import numerics, upload
from oodcast.harness.train.batches import Batch
from oodcast.harness.train.comparison import steps_agree
from oodcast.harness.train.inplace import plain_linear_layers
from oodcast.harness.train.losses import UnreadLosses
from oodcast.harness.train.replay import Replayed
from oodcast.harness.train.step import batch_loss
from oodcast.harness.train.trainer import Trainer

CHECKED_STEPS = 2


class StackDiffers(Exception):
    """The stacked step gives other weights than a trial's own."""


def stack_key(trainer: Trainer) -> Hashable:
    """Trainers of one net and training set can share a stack if they have the same key."""
    recipe = trainer.recipe
    plain = recipe.is_plain_sgd and not recipe.freeze_backbone
    convolves = any(isinstance(layer, nn.Conv2d) for layer in trainer.model.modules())
    if plain and plain_linear_layers(trainer.model.net) and not convolves:
        return astuple(replace(recipe, lr=1, weight_decay=0)), trainer.step
    return trainer


def _stacked(tensors: list[Tensor]) -> Tensor:
    """Each of the tensors becomes a view of its row, so the trials' own models always hold their weights."""
    if tensors[0].ndim == 2:  # A weight's gradient comes out stored by columns.
        whole = torch.stack([each.detach().T for each in tensors]).mT
    else:
        whole = torch.stack([each.detach() for each in tensors])
    for each, row in zip(tensors, whole, strict=True):
        each.data = row
    return whole.detach().requires_grad_(tensors[0].requires_grad)


class StackedStep:
    """SGD with a rate and a decay for each row. A batch has a row for each distinct seed."""

    def __init__(self, trainers: list[Trainer], seed_rows: list[int]) -> None:
        device, optimizers = trainers[0].ranks.device, [each.plain_step.optimizer for each in trainers]
        self.net: nn.Module = copy.deepcopy(trainers[0].model.net).train()
        nets = [each.model.net for each in trainers]
        states = [dict(net.named_parameters()) | dict(net.named_buffers()) for net in nets]
        self.tensors = {name: _stacked([state[name] for state in states]) for name in states[0]}
        self.weights = [each for each in self.tensors.values() if each.requires_grad]
        self.momentum = trainers[0].recipe.momentum or 0
        own_velocities = [each.state[0] for each in optimizers] if self.momentum else []
        self.velocities = [_stacked(list(rows)) for rows in zip(*own_velocities, strict=True)]
        self.decays = torch.tensor([each.recipe.weight_decay for each in trainers], dtype=torch.float32, device=device)
        self.seed_rows = torch.tensor(seed_rows, device=device)

    def __call__(self, batch: Batch, lr: Tensor) -> Tensor:
        losses: Tensor = vmap(self._loss)(self.tensors, *(part[self.seed_rows] for part in batch if part is not None))
        gradients = torch.autograd.grad(losses.sum(), self.weights)
        with torch.no_grad():
            for place, (weight, step) in enumerate(zip(self.weights, gradients, strict=True)):
                rows = (-1,) + (1,) * (weight.ndim - 1)
                step.addcmul_(weight, self.decays.view(rows))
                if self.momentum:
                    step = torch.add(step, self.velocities[place], alpha=self.momentum, out=self.velocities[place])
                weight.addcmul_(step, lr.view(rows), value=-1)
        return losses.detach()

    def _loss(self, tensors: dict[str, Tensor], *parts: Tensor) -> Tensor:
        return batch_loss(functional_call(self.net, tensors, parts[0]), Batch(*parts))

    def state(self) -> list[list[Tensor]]:
        return [self.weights, [each for each in self.tensors.values() if not each.requires_grad], self.velocities]


class Stack:
    """It advances its trainers in place of their own `advance`. The row of one that has ended runs on, unread."""

    def __init__(self, trainers: list[Trainer]) -> None:
        self.trainers, self.step = trainers, trainers[0].step
        seeds = {each.batches.seed: each for each in trainers}
        self.feeders = list(seeds.values())
        """Trials of one seed meet the same batches, so one of them prepares these for all."""
        self.seed_rows = [list(seeds).index(each.batches.seed) for each in trainers]
        self.replayed = Replayed(StackedStep(trainers, self.seed_rows))
        self.unread = UnreadLosses([each.losses for each in trainers], trainers[0].ranks)
        self.checks_left = CHECKED_STEPS
        for each in trainers:
            each.unread.read()
            each.unread = self.unread

    def advance(self) -> None:
        chunks = [each.batches.chunk(self.step, each.model) for each in self.feeders]
        steps = range(self.step, self.step + len(chunks[0]))
        rates = torch.tensor([[each.learning_rate(step) for each in self.trainers] for step in steps])
        self.unread.read_if_due()
        with numerics(fast=True):
            self.unread.add(list(map(self._step, upload(rates, self.unread.ranks.device), *chunks, strict=True)))
        self.step = steps.stop
        for each in self.trainers:
            each.step = self.step
            each.modes |= {"stacked", "graph"} if self.replayed.is_graph else {"stacked"}
        if self.step >= self.trainers[0].total_steps:
            self.unread.read()

    def _step(self, rates: Tensor, *batches: Batch) -> Tensor:
        parts = [torch.stack(each) for each in zip(*batches, strict=True) if each[0] is not None]
        if not self.checks_left:
            return self.replayed(Batch(*parts), rates)
        self.checks_left -= 1
        # The last row is checked, since a mistake in the rows' order would be least likely to show in the first.
        own, losses = self.trainers[-1].plain_step, list[Tensor]()
        own.net.train()
        if not steps_agree(
            lambda: own(batches[self.seed_rows[-1]], rates[-1]),
            lambda: losses.append(self.replayed.step(Batch(*parts), rates)),
            own.state(),
        ):
            raise StackDiffers("the stacked step gives other weights than the plain one")
        return losses[0]
