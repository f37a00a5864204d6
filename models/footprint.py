"""What one image costs a net: arithmetic, and memory in training."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Footprint(NamedTuple):
    flops: float
    """Of the convolutions and linear layers, in a forward pass."""
    activation_bytes: float
    """What autograd keeps for the backward pass, in float32."""


def footprint(net: nn.Module, inputs: Tensor, *, gradients: bool) -> Footprint:
    """From a pass over a few inputs. Without `gradients` the activations are the outputs of those layers."""
    flops, kept = list[int](), dict[int, Tensor]()
    weights = {each.untyped_storage().data_ptr() for each in (*net.parameters(), *net.buffers())}

    def keep(tensor: Tensor) -> Tensor:
        if (place := tensor.untyped_storage().data_ptr()) not in weights:
            kept[place] = tensor
        return tensor

    def count(layer: nn.Conv2d | nn.Linear, _: object, output: Tensor) -> None:
        flops.append(2 * output.numel() * layer.weight[0].numel())
        if not gradients:
            keep(output)

    hooks = [each.register_forward_hook(count) for each in net.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
    with torch.set_grad_enabled(gradients), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        net(inputs)
    for hook in hooks:
        hook.remove()
    return Footprint(
        sum(flops) / len(inputs), sum(each.untyped_storage().nbytes() for each in kept.values()) / len(inputs)
    )
