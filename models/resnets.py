"""The skeletons of wide residual nets and of timm's ResNets."""

from typing import Any

from torch import nn

from oodcast.models.preserving import Block, Skeleton

FAMILY = "resnet18 to resnet200 and their d, t, c and s forms, resnext, wide_resnet, resnetv2 with batch norm"


def _conv(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def wide_skeleton(depth: int, widening: int, in_chans: int) -> Skeleton:
    """WRN-depth-widening: three stages of (depth - 4) / 6 blocks."""
    if depth < 10 or (depth - 4) % 6 or widening < 1:
        raise ValueError(f"a WRN's depth is 10, 16, 22 and so on, and its width at least 1, not {depth} and {widening}")
    stem, blocks, inputs = _conv(in_chans, 16, 3), [], 16
    for stage in range(3):
        for index in range((depth - 4) // 6):
            width, stride = 16 * widening * 2**stage, 2 if stage and not index else 1
            projection = [_conv(inputs, width, 1, stride)] if inputs != width else []
            blocks.append(Block([_conv(inputs, width, 3, stride), _conv(width, width, 3)], projection))
            inputs = width
    return Skeleton([stem], blocks)


def shrink_stem(net: Any, in_chans: int) -> None:
    """Give one of timm's ResNets a 3 x 3 stem with no stride and no pooling, as small images need."""
    kind = type(net).__name__
    if kind not in ("ResNet", "ResNetV2"):
        raise ValueError(f"small_stem is for timm's ResNets, and this is a {kind}")
    stem = _conv(in_chans, _convolutions(net.conv1 if kind == "ResNet" else net.stem)[-1].out_channels, 3)
    if kind == "ResNet":
        net.conv1, net.maxpool = stem, nn.Identity()
    else:
        net.stem = nn.Sequential(stem, *(part for name, part in net.stem.named_children() if name.endswith("norm")))


def timm_skeleton(net: Any) -> Skeleton | None:
    """None unless the net is all plain convolutions, batch norm, ReLU and pooling. Gates are not invariant."""
    if type(net).__name__ == "ResNet":
        stem, stages = [net.conv1, net.maxpool], [net.layer1, net.layer2, net.layer3, net.layer4]
    elif type(net).__name__ == "ResNetV2":
        stem, stages = [net.stem], [stage.blocks for stage in net.stages]
    else:
        return None
    plain = (nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.MaxPool2d, nn.AvgPool2d)
    leaves = [
        part
        for each in (*stem, *stages)
        for part in each.modules()
        if isinstance(part, plain) or not list(part.children())
    ]
    if not all(isinstance(part, plain) or (type(part) is nn.Conv2d and part.bias is None) for part in leaves):
        return None
    blocks = []
    for block in (block for stage in stages for block in stage):
        layers = [part for name, part in block.named_children() if name.startswith("conv")]
        shortcut = block.downsample or nn.Identity()
        if len(_convolutions(block)) != len(layers) + len(_convolutions(shortcut)) or _pools(block) != _pools(shortcut):
            return None
        blocks.append(Block(layers, [*_pools(shortcut), *_convolutions(shortcut)]))
    return Skeleton(_convolutions(nn.Sequential(*stem)), blocks, _pools(nn.Sequential(*stem)))


def _convolutions(module: nn.Module) -> list[nn.Conv2d]:
    return [part for part in module.modules() if isinstance(part, nn.Conv2d)]


def _pools(module: nn.Module) -> list[nn.Module]:
    return [part for part in module.modules() if isinstance(part, nn.MaxPool2d | nn.AvgPool2d)]
