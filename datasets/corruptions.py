"""Generated targets: three quick corruptions of our own, and the 15 common ones.

No meta-set uses our three. `brightness` and `contrast` among the common ones do resemble operations of the
pool, which flatters the regression on those two.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from oodcast.datasets.imageset import ImageSet
from oodcast.datasets.loading import Memo, no_memo
from oodcast.datasets.pixels import channels_first
from oodcast.datasets.published import COMMON_CORRUPTIONS


def _noise(images: Tensor, severity: int) -> Tensor:
    return (images + 25 * severity * torch.randn(images.shape)).round().clamp(0, 255).byte()


def _blur(images: Tensor, severity: int) -> Tensor:
    sigma = severity * images.shape[-1] / 64
    blurred: Tensor = functional.gaussian_blur(images, [2 * round(3 * sigma) + 1] * 2, [sigma] * 2)
    return blurred


def _rotation(images: Tensor, severity: int) -> Tensor:
    turned: Tensor = functional.rotate(images, 10.0 * severity, InterpolationMode.BILINEAR)
    return turned


OWN: dict[str, Callable[[Tensor, int], Tensor]] = {"noise": _noise, "blur": _blur, "rotation": _rotation}


def _own(images: ImageSet, kind: str, severity: int) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(severity)
        return torch.cat([OWN[kind](part, severity) for part in images.images[:].split(1024)])


def _common(images: ImageSet, kind: str, severity: int) -> Tensor:
    if not find_spec("imagecorruptions"):
        raise ValueError(f"{kind} needs the corruptions extra: pip install '.[corruptions]' in oodcast's checkout")
    if images.images.shape[1] != 3 or images.images.shape[2] < 32:
        raise ValueError(f"{kind} needs data.channels=3 and a data.size of at least 32")
    import imagecorruptions

    operation = imagecorruptions.corruption_dict[kind]
    seeded, made = "seed" in inspect.signature(operation).parameters, []
    for image, digest in zip(images.images[:].permute(0, 2, 3, 1).numpy(), images.digests, strict=True):
        np.random.seed(seed := (int(digest) + severity) % 2**32)
        made.append(imagecorruptions.corrupt(image, severity, kind, **({"seed": seed} if seeded else {})))
    return channels_first(np.stack(made)).contiguous()


def corrupt(images: ImageSet, kind: str, severity: int, memo: Memo = no_memo) -> ImageSet:
    """A seeded copy of the set at a severity from 1 to 5. Its name tells it from a published corrupted set."""
    if kind not in (*OWN, *COMMON_CORRUPTIONS):
        raise ValueError(f"unknown corruption {kind!r}; there are: common, {', '.join([*OWN, *COMMON_CORRUPTIONS])}")
    make = _own if kind in OWN else _common
    pixels = memo(f"{images.fingerprint}-{kind}-{severity}", lambda: {"images": make(images, kind, severity)})["images"]
    return replace(images, name=f"generated_{kind}_{severity}", images=pixels, synthetic=True)
