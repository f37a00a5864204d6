"""The MLPs of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?"."""

from torch import nn

from oodcast.models.preserving import Block, Skeleton


def mlp(*, num_classes: int, in_chans: int, input_size: int, width: int = 256, depth: int = 4) -> nn.Module:
    """`depth` blocks of linear, batch norm and ReLU, then a linear head."""
    layers: list[nn.Module] = [nn.Flatten()]
    inputs = in_chans * input_size**2
    for _ in range(depth):
        layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, num_classes))


def mlp_skeleton(*, in_chans: int, input_size: int, width: int = 256, depth: int = 4) -> Skeleton:
    """A linear stem, and `depth` blocks of one layer."""
    if depth < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")
    stem = nn.Linear(in_chans * input_size**2, width, bias=False)
    return Skeleton([stem], [Block([nn.Linear(width, width, bias=False)]) for _ in range(depth)])
