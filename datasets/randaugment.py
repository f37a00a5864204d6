"""From "RandAugment: Practical Automated Data Augmentation with a Reduced Search Space", with torchvision's scales.

Each image draws its own operations. The images that drew the same one go through it together.
"""

import math
from collections.abc import Callable

from torch import Tensor
from torchvision.transforms.v2 import functional

LEVELS = 30
type Operation = Callable[[Tensor, float], Tensor]
"""From uint8 images and a strength from -1 to 1."""


def _shear(axis: int) -> Operation:
    def apply(images: Tensor, strength: float) -> Tensor:
        angles = [math.degrees(math.atan(0.3 * strength)) * (axis == each) for each in (0, 1)]
        moved: Tensor = functional.affine(images, 0.0, [0, 0], 1.0, angles, center=[0, 0])
        return moved

    return apply


def _translate(axis: int) -> Operation:
    def apply(images: Tensor, strength: float) -> Tensor:
        pixels = [int(150 / 331 * images.shape[3 - axis] * strength) * (axis == each) for each in (0, 1)]
        moved: Tensor = functional.affine(images, 0.0, pixels, 1.0, [0.0, 0.0])
        return moved

    return apply


def _enhance(operation: Operation) -> Operation:
    return lambda images, strength: operation(images, 1 + 0.9 * strength)


OPERATIONS: dict[str, Operation] = {
    "Identity": lambda images, _: images,
    "ShearX": _shear(0),
    "ShearY": _shear(1),
    "TranslateX": _translate(0),
    "TranslateY": _translate(1),
    "Rotate": lambda images, strength: functional.rotate(images, 30 * strength),
    "Brightness": _enhance(functional.adjust_brightness),
    "Color": _enhance(functional.adjust_saturation),
    "Contrast": _enhance(functional.adjust_contrast),
    "Sharpness": _enhance(functional.adjust_sharpness),
    "Posterize": lambda images, strength: functional.posterize(images, 8 - round(4 * abs(strength))),
    "Solarize": lambda images, strength: functional.solarize(images, 255 * (1 - abs(strength))),
    "AutoContrast": lambda images, _: functional.autocontrast(images),
    "Equalize": lambda images, _: functional.equalize(images),
}


def rand_augment(images: Tensor, draws: Tensor, magnitude: float) -> Tensor:
    """`draws` has a uniform number for each image and round, on the CPU. `magnitude` is out of `LEVELS`."""
    images, operations = images.clone(), list(OPERATIONS.values())
    # Each band of a multispectral image is treated as a grey image.
    shape = images.shape[1:] if images.shape[1] == 3 else (1, *images.shape[2:])
    for choices in (draws * 2 * len(operations)).long().T:
        for choice in choices.unique().tolist():
            rows, strength = (choices == choice).nonzero()[:, 0], (-1) ** choice * magnitude / LEVELS
            rows = rows.to(images.device, non_blocking=True)
            changed = operations[choice // 2](images[rows].reshape(-1, *shape), strength)
            images[rows] = changed.reshape(-1, *images.shape[1:])
    return images
