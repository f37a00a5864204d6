"""torch's fused SGD and AdamW, through their functional forms.

Making a `torch.optim.Optimizer` imports torch's compiler, which takes a job longer than a short trial does.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.inplace import InPlaceLinear


class Optimizer:
    _step_supports_amp_scaling = True
    """GradScaler then sets `grad_scale` and `found_inf` for each step, and makes the host wait for neither."""

    def __init__(self, parameters: Iterable[nn.Parameter], recipe: TrainConfig, in_place: InPlaceLinear) -> None:
        self.parameters: list[Tensor] = [parameter for parameter in parameters if parameter.requires_grad]
        if not self.parameters:
            raise ValueError("the net has nothing to train: its head is frozen, and so is its backbone")
        self.recipe, self.in_place = recipe, in_place
        self.param_groups = [{"params": self.parameters}]  # GradScaler finds the gradients here.
        buffers = 2 if recipe.optimizer == "adamw" else int(bool(recipe.momentum))
        self.state: list[list[Any]] = [[torch.zeros_like(each) for each in self.parameters] for _ in range(buffers)]
        if recipe.optimizer == "adamw":
            self.state.append([torch.zeros((), device=each.device) for each in self.parameters])
        self._velocities = dict(zip(self.parameters, self.state[0], strict=True)) if self.state else {}

    def step(self, lr: float | Tensor) -> None:
        if self.in_place.layers:
            self.in_place.step(float(lr), self.recipe.weight_decay, self.recipe.momentum or 0, self._velocities)
        used = [place for place, parameter in enumerate(self.parameters) if parameter.grad is not None]
        if not used:
            return
        weights, *state = ([column[place] for place in used] for column in (self.parameters, *self.state))
        gradients: list[Any] = [weight.grad for weight in weights]
        common: dict[str, Any] = {"lr": lr, "weight_decay": self.recipe.weight_decay, "fused": True, "maximize": False}
        common |= {name: getattr(self, name, None) for name in ("grad_scale", "found_inf")}
        with torch.no_grad():
            if self.recipe.optimizer == "adamw":
                means, squares, counts = state
                adamw(
                    weights,
                    gradients,
                    means,
                    squares,
                    [],
                    counts,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    eps=1e-8,
                    **common,
                )
            else:
                velocities = state[0] if state else []
                sgd(
                    weights,
                    gradients,
                    velocities,
                    momentum=self.recipe.momentum or 0,
                    dampening=0,
                    nesterov=False,
                    **common,
                )

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def load_state_dict(self, state: list[list[Tensor]]) -> None:
        """By copying, since the fused kernels need each buffer in its weight's own memory layout."""
        for column, saved in zip(self.state, state, strict=True):
            for buffer, values in zip(column, saved, strict=True):
                buffer.copy_(values)
