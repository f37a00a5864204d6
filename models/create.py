"""Nets by name."""

import difflib
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch import nn

from oodcast.models.exported import Exported
from oodcast.models.huggingface import Transformer
from oodcast.models.lenet import lenet
from oodcast.models.mlp import mlp, mlp_skeleton
from oodcast.models.preserving import Ingredients
from oodcast.models.publishers import EXPORTED, TIMM_FOLDER, TIMM_HUB, TORCHVISION, TRANSFORMERS
from oodcast.models.resnets import FAMILY, shrink_stem, timm_skeleton, wide_skeleton

OWN: dict[str, Callable[..., nn.Module]] = {"lenet": lenet, "mlp": mlp}
PLAIN = Ingredients(invariant=False, scaled=False, whitening=False)


def is_variance_preserving(name: str) -> bool:
    return name.startswith("vp_")


def create_model(
    name: str, *, num_classes: int, in_chans: int = 3, input_size: int = 32, pretrained: bool = False, **options: Any
) -> nn.Module:
    """Build `lenet`, `mlp`, `wrn_D_K` or any timm model, for square images of side `input_size`.

    `vp_` in front gives the variance-preserving form of the MLP, a WRN or a ResNet. `options` go to the net's own
    constructor, such as `width` and `depth` for the MLPs, apart from `small_stem` and those of `Ingredients`.

    >>> import torch
    >>> create_model("vp_wrn_16_1", num_classes=10)(torch.rand(2, 3, 32, 32)).shape
    torch.Size([2, 10])
    """
    if name.startswith((TRANSFORMERS, EXPORTED, TORCHVISION)):
        return _of_another_library(name, num_classes, pretrained, options)
    base, preserving = name.removeprefix("vp_"), is_variance_preserving(name)
    wide = re.fullmatch(r"wrn_(\d+)_(\d+)", base)
    if pretrained and (preserving or wide or base in OWN):
        raise ValueError(f"{name} has no pretrained weights")
    switches = {
        each.name: options.pop(each.name) for each in fields(Ingredients) if preserving and each.name in options
    }
    form = Ingredients(**switches) if preserving else PLAIN
    shape: dict[str, Any] = {"in_chans": in_chans, "input_size": input_size}
    if wide:
        return form.assemble(wide_skeleton(int(wide[1]), int(wide[2]), in_chans, **options), num_classes)
    if name == "vp_mlp":
        return form.assemble(mlp_skeleton(**shape, **options), num_classes)
    if base in OWN:
        net = OWN[base](num_classes=num_classes, **shape, **options)
    else:
        net = _timm_model(base, num_classes=num_classes, pretrained=pretrained, **shape, **options)
    if not preserving:
        return net
    if (skeleton := timm_skeleton(net)) is None:
        raise ValueError(f"{base} cannot be made scale-invariant; these can: mlp, wrn_D_K, {FAMILY}")
    return form.assemble(skeleton, num_classes)


def _of_another_library(name: str, num_classes: int, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    place = name.partition(":")[2]
    if name.startswith(TRANSFORMERS):
        return Transformer(place, num_classes, pretrained, **options)
    if name.startswith(EXPORTED):
        return Exported(Path(place), **options)
    from torchvision.models import get_model

    net: nn.Module = get_model(place, weights="DEFAULT" if pretrained else None, num_classes=num_classes, **options)
    return net


def _timm_model(name: str, *, in_chans: int, input_size: int, small_stem: bool = False, **options: Any) -> nn.Module:
    import timm  # slow to import, and our own nets do without it

    if name.startswith((TIMM_FOLDER, TIMM_HUB)):
        return timm.create_model(name, in_chans=in_chans, **options)
    if not timm.is_model(name):
        close = difflib.get_close_matches(name, [*OWN, *timm.list_models()])
        raise ValueError(f"unknown model {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else ""))
    defaults = timm.get_pretrained_cfg(name)
    if defaults is not None and defaults.fixed_input_size:
        options = {"img_size": input_size, **options}
    net = timm.create_model(name, in_chans=in_chans, **options)
    if small_stem:
        shrink_stem(net, in_chans)
    return net
