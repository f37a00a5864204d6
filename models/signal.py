"""Signal propagation, block by block.

From "Characterizing Signal Propagation to Close the Performance Gap in Unnormalized ResNets".
"""

import torch
from torch import Tensor, nn

MOST_ROWS = 4096


def blocks_of(net: nn.Module) -> list[nn.Module]:
    """The stem and blocks of one of our own nets, or the blocks of one of timm's, or else every layer."""
    if isinstance(net, nn.Sequential):
        return [part for part in net[:-1] if any(each.ndim > 1 for each in part.parameters())]
    named = [part for part in net.modules() if type(part).__name__.endswith(("Block", "Bottleneck", "Basic"))]
    return named or [part for part in net.modules() if isinstance(part, nn.Conv2d | nn.Linear)]


@torch.no_grad()
def propagation(net: nn.Module, inputs: Tensor) -> list[tuple[float, float]]:
    """After each block, the channels' mean variance and the mean absolute covariance of two channels.

    Both are over the inputs and the positions of a map. A net in training mode updates its batch norms' statistics.
    """
    found = []

    def record(_: nn.Module, __: object, output: Tensor) -> None:
        rows = (output.movedim(1, -1) if output.ndim == 4 else output).flatten(0, -2)
        picked = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:MOST_ROWS]
        covariance = torch.atleast_2d(rows[picked].T.cov()).abs()
        width, trace = len(covariance), covariance.trace().item()
        found.append((trace / width, (covariance.sum().item() - trace) / max(1, width * (width - 1))))

    hooks = [block.register_forward_hook(record) for block in blocks_of(net)]
    try:
        net(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return found
