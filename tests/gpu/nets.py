"""A user's net with dropout, which can be told to do what a CUDA graph cannot repeat."""

import itertools
import random

import torch
from torch import nn

CALLS = itertools.count()


class Net(nn.Module):
    def __init__(self, num_classes, input_size, habit="", **ignored):
        super().__init__()
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(3 * input_size**2, 64), nn.BatchNorm1d(64), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(64, num_classes))
        self.habit, self.steps = habit, 0

    def forward(self, x):
        features = self.hidden(x)
        return self.head(self.indulge(features) if self.training else features)

    def indulge(self, features):
        if self.habit == "reads":
            return features / features.max().item()
        if self.habit == "draws":
            return features * (1 + 1e-6 * random.random())
        if self.habit == "counts":
            self.steps += 1
            return features * (self.steps > 10)
        if self.habit == "counts elsewhere":
            return features * (1 + next(CALLS) % 2)
        if self.habit == "synchronises":
            torch.cuda.synchronize()
        if self.habit == "asserts" and features.is_cuda:
            # Only a trial at an absurd rate gets here with such weights. The index is then out of range.
            return features[:, torch.arange(64, device="cuda") + 1000 * (self.head[1].bias.abs().max() > 100)]
        return features
