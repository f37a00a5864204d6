"""The MLPs of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?"."""

from torch import Tensor, nn

from oodcast.models.whitening import GroupWhitening


def mlp(*, num_classes: int, in_chans: int, input_size: int, width: int = 256, depth: int = 4) -> nn.Module:
    """`depth` blocks of linear, batch norm and ReLU, then a linear head."""
    layers: list[nn.Module] = [nn.Flatten()]
    inputs = in_chans * input_size**2
    for _ in range(depth):
        layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, num_classes))


class ScaledResidual(nn.Module):
    """z + scale * branch(z)."""

    def __init__(self, branch: nn.Module, scale: float) -> None:
        super().__init__()
        self.branch = branch
        self.scale = scale

    def forward(self, z: Tensor) -> Tensor:
        return z.add(self.branch(z), alpha=self.scale)


def vp_mlp(
    *, num_classes: int, in_chans: int, input_size: int, width: int = 256, depth: int = 4, groups: int = 16
) -> nn.Module:
    """The variance-preserving MLP, whose output does not change with the scale of its trainable weights.

    A linear stem, `depth` pre-activation residual blocks scaled by 1 / depth with batch norm that has no
    affine part, and a head of group whitening, ReLU and a frozen random classifier.
    """
    stem = nn.Linear(in_chans * input_size**2, width, bias=False)
    blocks = [
        ScaledResidual(
            nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.ReLU(), nn.Linear(width, width, bias=False)),
            1 / depth,
        )
        for _ in range(depth)
    ]
    head = nn.Linear(width, num_classes, bias=False).requires_grad_(False)
    return nn.Sequential(nn.Flatten(), stem, *blocks, GroupWhitening(width, groups), nn.ReLU(), head)
