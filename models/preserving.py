"""The variance-preserving form of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from oodcast.models.whitening import GroupWhitening

Layer = nn.Linear | nn.Conv2d


@dataclass(frozen=True)
class Block:
    layers: Sequence[Layer]
    projection: Sequence[nn.Module] = ()
    """The shortcut, where the shape changes."""


@dataclass(frozen=True)
class Skeleton:
    """The layers of a net that have weights, without its norms, activations and head."""

    stem: Sequence[Layer]
    blocks: Sequence[Block]
    pool: Sequence[nn.Module] = ()
    """After the stem."""


class Residual(nn.Module):
    """shortcut(z) + scale * branch(z)."""

    def __init__(self, branch: nn.Module, shortcut: nn.Module, scale: float) -> None:
        super().__init__()
        self.branch, self.shortcut, self.scale = branch, shortcut, scale

    def forward(self, z: Tensor) -> Tensor:
        result: Tensor = self.shortcut(z).add(self.branch(z), alpha=self.scale)
        return result


def _largest_divisor(width: int, most: int) -> int:
    return max(count for count in range(1, most + 1) if width % count == 0)


def default_groups(width: int) -> int:
    """No more groups than each has channels, nor than five Newton steps can whiten. Weights of format 1 rely on it."""
    return _largest_divisor(width, min(16, math.isqrt(width)))


def default_reach(classes: int, pooled: bool) -> float:
    """That of a net which is made without the option, as the trials of format 1 and all convolutional ones are."""
    return max(2.5, math.log(classes) ** 2) * (2 if pooled else 1)


def head_options(width: int, classes: int) -> dict[str, Any]:
    """The head with which sweeps train the MLP. docs/models.md has the measurements.

    More reach and fewer groups give accuracy, until memorising lowers the training loss.
    """
    groups = _largest_divisor(width, min(default_groups(width), max(4, width // 64)))
    return {"groups": groups, "reach": round(1.7 * default_reach(classes, pooled=False), 1)}


def open_head_options(options: Mapping[str, Any]) -> list[str]:
    """Those that bear on this form of the net, and are not set."""
    switches = {"groups": "whitening", "reach": "invariant"}
    return [name for name, switch in switches.items() if options.get(switch, True) and options.get(name) is None]


def is_complete(options: Mapping[str, Any], most_reach: float) -> bool:
    """Whether these options leave every ingredient on, and the head's reach no larger than this."""
    switches = (options.get(name, True) for name in ("invariant", "residual", "scaled", "whitening"))
    return all(switches) and (options.get("reach") or 0) <= most_reach


@dataclass(frozen=True, kw_only=True)
class Ingredients:
    """With all of them on, multiplying every trainable weight by a constant leaves the output alone."""

    invariant: bool = True
    """Batch norm has no affine part, and the classifier stays as it was drawn."""
    residual: bool = True
    scaled: bool = True
    """Each of l residual branches is multiplied by 1 / l."""
    whitening: bool = True
    """Group whitening in place of the head's batch norm. In a convolutional net it comes before the pooling."""
    groups: int | None = None
    reach: float | None = None
    """The length of a row of the frozen head, times the root of its width. It bounds the logits."""

    def __post_init__(self) -> None:
        if self.reach is not None and not 0 < self.reach < math.inf:
            raise ValueError(f"reach must be a number above 0, not {self.reach}")

    def assemble(self, skeleton: Skeleton, num_classes: int) -> nn.Sequential:
        """A pre-activation net of the skeleton's layers."""
        first, last = skeleton.stem[0], skeleton.blocks[-1].layers[-1]
        flat, width = isinstance(first, nn.Linear), len(last.weight)
        layers = [*([nn.Flatten()] if flat else []), first, *self._branch(skeleton.stem[1:]), *skeleton.pool]
        for block in skeleton.blocks:
            branch: nn.Module = nn.Sequential(*self._branch(block.layers))
            if self.residual:
                # The norm comes before the projection, so that shortcut and branch both follow the weights' scale.
                norm = [self._norm(_inputs(block.layers[0]), flat)] if block.projection else []
                scale = 1 / len(skeleton.blocks) if self.scaled else 1.0
                branch = Residual(branch, nn.Sequential(*norm, *block.projection), scale)
            layers.append(branch)
        groups = default_groups(width) if self.groups is None else self.groups
        layers += [GroupWhitening(width, groups) if self.whitening else self._norm(width, flat), nn.ReLU()]
        layers += [] if flat else [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        head = nn.Linear(width, num_classes, bias=not self.invariant).requires_grad_(not self.invariant)
        if self.invariant:
            reach = self.reach or default_reach(num_classes, pooled=not flat)
            head.weight *= reach / math.sqrt(width) / head.weight.norm(dim=1, keepdim=True)
        return nn.Sequential(*layers, head)

    def _branch(self, layers: Sequence[Layer]) -> list[nn.Module]:
        return [
            part
            for each in layers
            for part in (self._norm(_inputs(each), isinstance(each, nn.Linear)), nn.ReLU(), each)
        ]

    def _norm(self, width: int, flat: bool) -> nn.Module:
        return (nn.BatchNorm1d if flat else nn.BatchNorm2d)(width, affine=not self.invariant)


def _inputs(layer: Layer) -> int:
    return layer.in_features if isinstance(layer, nn.Linear) else layer.in_channels
