"""Nets by name."""

import difflib
from collections.abc import Callable
from typing import Any

from torch import nn

from oodcast.models.lenet import lenet
from oodcast.models.mlp import mlp, vp_mlp

OWN: dict[str, Callable[..., nn.Module]] = {"lenet": lenet, "mlp": mlp, "vp_mlp": vp_mlp}


def is_variance_preserving(name: str) -> bool:
    return name.startswith("vp_")


def create_model(
    name: str,
    *,
    num_classes: int,
    in_chans: int = 3,
    input_size: int = 32,
    pretrained: bool = False,
    **options: Any,
) -> nn.Module:
    """Build `lenet`, `mlp`, `vp_mlp` or any timm model, for square images of side `input_size`.

    `options` go to the net's own constructor, such as `width` and `depth` for the MLPs.

    >>> import torch
    >>> create_model("vp_mlp", num_classes=10)(torch.rand(2, 3, 32, 32)).shape
    torch.Size([2, 10])
    """
    if name in OWN:
        if pretrained:
            raise ValueError(f"{name} has no pretrained weights")
        return OWN[name](num_classes=num_classes, in_chans=in_chans, input_size=input_size, **options)
    if is_variance_preserving(name):
        known = ", ".join(filter(is_variance_preserving, OWN))
        raise ValueError(f"there is no variance-preserving form {name!r}; there are: {known}")

    import timm  # slow to import, and the nets above do without it

    if not timm.is_model(name):
        close = difflib.get_close_matches(name, [*OWN, *timm.list_models()])
        raise ValueError(f"unknown model {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else ""))
    defaults = timm.get_pretrained_cfg(name)
    if defaults is not None and defaults.fixed_input_size:
        options = {"img_size": input_size, **options}
    return timm.create_model(name, pretrained=pretrained, num_classes=num_classes, in_chans=in_chans, **options)
