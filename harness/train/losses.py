"""The running losses of trainings. They stay on a GPU until enough steps have gathered to be worth a wait."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from oodcast.harness.runtime.ranks import Ranks

READ_STEPS = 40


@dataclass
class Curve:
    """The losses of one trial that the host has read. It ends with the chunk in which the trial diverged."""

    epoch_steps: int
    steps: int = 0
    sums: list[float] = field(default_factory=list)
    """Over the steps of each epoch so far."""

    @property
    def diverged(self) -> bool:
        return bool(self.sums) and not math.isfinite(self.sums[-1])

    @property
    def means(self) -> list[float]:
        return [total / self._steps_in(epoch) for epoch, total in enumerate(self.sums)]

    def add(self, steps: int, total: float) -> None:
        """The steps are all of one epoch."""
        if not self.diverged:
            if self.steps % self.epoch_steps == 0:
                self.sums.append(0.0)
            self.sums[-1] += total
            self.steps += steps

    def start_from(self, steps: int, means: list[float]) -> None:
        self.steps = steps
        self.sums = [mean * self._steps_in(epoch) for epoch, mean in enumerate(means)]

    def _steps_in(self, epoch: int) -> int:
        return min(self.epoch_steps, self.steps - epoch * self.epoch_steps)


@dataclass
class UnreadLosses:
    """Of one trial, or of all the trials of a stack."""

    curves: list[Curve]
    ranks: Ranks
    chunks: list[tuple[int, Tensor]] = field(default_factory=list)
    """Each chunk's number of steps, and the sum of its losses for each curve."""

    def add(self, losses: list[Tensor]) -> None:
        self.chunks.append((len(losses), torch.stack(losses).sum(0).view(len(self.curves))))
        if self.ranks.device.type == "cpu":
            self.read()

    def read_if_due(self) -> None:
        if sum(steps for steps, _ in self.chunks) >= READ_STEPS:
            self.read()

    def read(self) -> None:
        """All ranks must call this together."""
        if not self.chunks:
            return
        chunks, self.chunks = self.chunks, []
        rows = self.ranks.sum(torch.stack([totals for _, totals in chunks])).tolist()
        for (steps, _), row in zip(chunks, rows, strict=True):
            for curve, total in zip(self.curves, row, strict=True):
                curve.add(steps, total / self.ranks.size)
