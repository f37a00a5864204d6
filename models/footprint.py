"""What one image costs a net: arithmetic, and memory in training."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode


class Footprint(NamedTuple):
    flops: float
    """Of a forward pass."""
    activation_bytes: float
    """What autograd keeps for the backward pass, in float32."""


def footprint(net: nn.Module, inputs: Tensor, *, gradients: bool) -> Footprint:
    """From a pass over a few inputs. Without `gradients` there are no activations."""
    kept: dict[int, Tensor] = {}
    weights = {each.untyped_storage().data_ptr() for each in (*net.parameters(), *net.buffers())}

    def keep(tensor: Tensor) -> Tensor:
        if (place := tensor.untyped_storage().data_ptr()) not in weights:
            kept[place] = tensor
        return tensor

    saving = torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor)
    with torch.set_grad_enabled(gradients), saving, FlopCounterMode(display=False) as counter:
        net(inputs)
    held = sum(each.untyped_storage().nbytes() for each in kept.values())
    return Footprint(counter.get_total_flops() / len(inputs), held / len(inputs))
