"""SGD for linear layers that never stores their gradients.

At a small batch, writing a weight's gradient and reading it back costs more than the forward pass. The gradient
is the product of two thin matrices, so one `addmm_` can add it where it is going.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from oodcast.models import GroupWhitening
from oodcast.models.preserving import Residual

TRANSPARENT = (
    nn.Sequential,
    Residual,
    nn.Linear,
    nn.Conv2d,
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    GroupWhitening,
    nn.Flatten,
    nn.MaxPool2d,
    nn.ReLU,
)


def plain_linear_layers(net: nn.Module) -> list[nn.Linear]:
    """The trainable linear layers, if the net is so simple that each is sure to run once and to own its weight."""
    parts = [part for _, part in net.named_modules(remove_duplicate=False)]
    layers = [part for part in parts if isinstance(part, nn.Linear) and part.weight.requires_grad]
    simple = all(type(part) in TRANSPARENT and not getattr(part, "inplace", False) for part in parts)
    return layers if simple and len({layer.weight for layer in layers}) == len(layers) else []


class InPlaceLinear:
    """Takes over the weights of the given layers, each of which must run once a step."""

    def __init__(self, layers: list[nn.Linear]) -> None:
        self.layers = layers
        for layer in layers:  # Both products are faster when the weight is stored by columns.
            layer.weight.data = layer.weight.data.T.contiguous().T
        self._seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Autograd leaves the weights alone, and keeps the gradients of the layers' outputs."""
        hooks = [layer.register_forward_hook(self._record) for layer in self.layers]
        for layer in self.layers:
            layer.weight.requires_grad_(False)
        try:
            yield
        finally:
            for layer, hook in zip(self.layers, hooks, strict=True):
                layer.weight.requires_grad_(True)
                hook.remove()
            self._seen.clear()

    def _record(self, layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        output.requires_grad_().retain_grad()
        self._seen[layer] = inputs[0].flatten(0, -2), output

    @torch.no_grad()
    def step(self, lr: float, decay: float, momentum: float, velocities: dict[Tensor, Tensor]) -> None:
        for layer in self.layers:
            inputs, output = self._seen[layer]
            weight, errors = layer.weight, output.grad.flatten(0, -2).T  # type: ignore[union-attr]
            if momentum:
                velocity = velocities[weight].addmm_(errors, inputs, beta=momentum).add_(weight, alpha=decay)
                weight.add_(velocity, alpha=-lr)
            else:
                weight.addmm_(errors, inputs, beta=1 - lr * decay, alpha=-lr)
