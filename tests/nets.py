"""A user's own net, which can be told to misbehave in training."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn


class Net(nn.Sequential):
    def __init__(self, num_classes, width, depth, fault="", rank=0, gate=""):
        hidden = [nn.Linear(192, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2)]
        super().__init__(nn.Flatten(), *hidden, nn.Linear(width, num_classes))
        self.fault, self.rank, self.gate, self.steps = fault, rank, gate, 0

    def forward(self, x):
        if self.training:
            self.steps += 1
            if self.gate and Path(self.gate).exists():
                # The test decides how long training takes, and learns when it is under way.
                Path(f"{self.gate}.{os.environ.get('CUDA_VISIBLE_DEVICES', '')}.reached").touch()
                time.sleep(0.1)
            if (
                self.steps == 3
                and (torch.distributed.get_rank() if torch.distributed.is_initialized() else 0) == self.rank
            ):
                self.misbehave()
        return super().forward(x)

    def misbehave(self):
        if self.fault == "raise":
            raise RuntimeError("told to raise")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "memory":
            torch.empty(2**50)
