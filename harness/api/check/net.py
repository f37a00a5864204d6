"""A small net that can hold its training until it is let go, or hang in it."""

import time
from pathlib import Path

import torch
from torch import Tensor, nn

HELD_STEP = 3


class Net(nn.Module):
    """It waits while the file `gate` exists, and says so with a file beside it. With `hangs`, rank 1 never goes on."""

    def __init__(self, num_classes: int, input_size: int, gate: str = "", hangs: bool = False) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(3 * input_size**2, 32), nn.BatchNorm1d(32), nn.Tanh())
        self.head = nn.Linear(32, num_classes)
        self.gate, self.hangs, self.steps, self.was_held = gate, hangs, 0, False

    def forward(self, inputs: Tensor) -> Tensor:
        if self.training and self.gate:
            self.steps += 1
            if self.steps == HELD_STEP and Path(self.gate).exists():
                self._hold()
            if self.was_held:
                time.sleep(0.1)  # A signal that was sent at the gate must arrive before the training ends.
        logits: Tensor = self.head(self.hidden(inputs))
        return logits

    def _hold(self) -> None:
        self.was_held = True
        Path(f"{self.gate}-reached").touch()
        while Path(self.gate) in Path(self.gate).parent.iterdir():  # NFS would cache the answer of `exists`.
            time.sleep(0.2)
        if self.hangs and torch.distributed.get_rank() == 1:
            time.sleep(10**6)
