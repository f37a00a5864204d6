"""A witness's features from a frozen, pretrained net."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from oodcast.estimators.progress import tracked

BACKBONES = ("vit_small_patch14_dinov2.lvd142m", "convnext_tiny.fb_in22k")
SIZE = 112
MOST_REMEMBERED = 20_000
_remembered: dict[tuple[object, ...], Tensor] = {}
"""The features of single images, since a scenario's targets share their images with others."""


@cache
def load(name: str) -> Any:
    """Any name that timm takes, `local-dir:FOLDER` among them."""
    import timm  # slow to import

    try:
        net: Any = timm.create_model(name, pretrained=True, num_classes=0).eval()
    except Exception as error:  # The hub's client raises many kinds.
        raise ValueError(
            f"the weights of {name} cannot be had ({type(error).__name__}); witness_scratch needs none"
        ) from error
    if hasattr(net, "set_input_size"):
        net.set_input_size((SIZE, SIZE))
    return net


@cache
def identity(name: str) -> str:
    """For the keys of a cache. The weights in a folder may be replaced, so those count by their content."""
    if not name.startswith("local-dir:"):
        return name
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, Path(name.removeprefix("local-dir:")).iterdir())):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def features(name: str, images: Tensor, device: torch.device) -> Tensor:
    """The images have 1 or 3 channels."""
    if len(_remembered) > MOST_REMEMBERED:
        _remembered.clear()
    keys = [(load(name), each.shape, hashlib.sha256(each.tobytes()).digest()) for each in images.numpy()]
    if new := [row for row, key in enumerate(keys) if key not in _remembered]:
        _remembered.update(zip((keys[row] for row in new), _computed(name, images[new], device), strict=True))
    return torch.stack([_remembered[key] for key in keys])


@torch.no_grad()
def _computed(name: str, images: Tensor, device: torch.device) -> Tensor:
    net = load(name).to(device)
    mean, std = (torch.tensor(net.pretrained_cfg[key], device=device).view(3, 1, 1) for key in ("mean", "std"))
    batches = tracked(images.split(32), f"Running {name} on {len(images):,} images")
    resized = (interpolate(batch.to(device) / 255, SIZE, mode="bicubic", antialias=True) for batch in batches)
    return torch.cat([net((batch - mean) / std).cpu() for batch in resized])
