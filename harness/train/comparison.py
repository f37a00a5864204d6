"""Checking a fast form of a step against the plain one, on the same weights and batch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

TOLERANCE = 0.1
"""Of the step's length. Rounding in TF32 or bfloat16 flips a few ReLUs, and that moves a step by some percent."""
ROUNDING = 1e-6
"""Of the length of the tensors themselves, beside which a step at a tiny rate is mostly rounding."""


def steps_agree(undone: Callable[[], object], kept: Callable[[], object], state: list[list[Tensor]]) -> bool:
    """Take one step, put `state` and the random generators back, take the other, and compare where they led."""
    state = [group for group in state if group]
    before, device = _copied(state), state[0][0].device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        undone()
    first = _copied(state)
    with torch.no_grad():
        for group, saved in zip(state, before, strict=True):
            for tensor, values in zip(group, saved, strict=True):
                tensor.copy_(values)
    kept()
    return all(map(_close, before, first, state, strict=True))


def _copied(state: list[list[Tensor]]) -> list[list[Tensor]]:
    return [[tensor.detach().clone() for tensor in group] for group in state]


def _close(before: list[Tensor], first: list[Tensor], second: list[Tensor]) -> bool:
    moved, other = _distance(before, first), _distance(before, second)
    if not (math.isfinite(moved) and math.isfinite(other)):
        return math.isfinite(moved) == math.isfinite(other)  # A trial that diverges must do so on both paths.
    size = get_total_norm([each for each in before if each.is_floating_point()]).item()
    return _distance(first, second) <= TOLERANCE * moved + ROUNDING * size


@torch.no_grad()
def _distance(first: list[Tensor], second: list[Tensor]) -> float:
    return get_total_norm([one.float() - other.float() for one, other in zip(first, second, strict=True)]).item()
