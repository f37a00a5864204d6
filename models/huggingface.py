"""Image classifiers of Hugging Face's transformers, by name or from a folder."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from oodcast.models.formats import NPZ_WAY

TOLERANCE = 0.6
"""The mean difference, in levels out of 255, that another library's rounding can cause."""


def _transformers() -> Any:
    if not find_spec("transformers"):
        raise ValueError("it needs the transformers extra: pip install '.[transformers]' in oodcast's checkout")
    import transformers

    return transformers


class Transformer(nn.Module):
    """No code from the model's repository is run."""

    def __init__(self, name: str, num_classes: int | None, pretrained: bool) -> None:
        super().__init__()
        library = _transformers()
        config = library.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if num_classes and max(2, config.num_labels) != num_classes:
            config.num_labels = num_classes
        make, options = library.AutoModelForImageClassification, {"dtype": torch.float32, "trust_remote_code": False}
        if pretrained:
            self.model = make.from_pretrained(name, config=config, ignore_mismatched_sizes=True, **options)
        else:
            self.model = make.from_config(config, **options)
        self.reverses_colours = (processor := _processor(name)) is not None and _colours(processor)[2] == [2, 1, 0]

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.model(pixel_values=inputs.flip(1) if self.reverses_colours else inputs).logits
        return logits


def class_names(name: str) -> list[str]:
    labels = _transformers().AutoConfig.from_pretrained(name, trust_remote_code=False).id2label
    return [str(labels[index]) for index in sorted(labels)]


def _processor(name: str) -> Any:
    """None for a folder that has the net alone, as a training script may write it."""
    try:
        return _transformers().AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError:
        return None


def _pixels(processor: Any, image: Image.Image) -> Tensor:
    pixels: Tensor = processor(image, return_tensors="pt")["pixel_values"][0].double()
    return pixels


def _colours(processor: Any) -> tuple[Tensor, Tensor, list[int]]:
    """What black and white become in each channel, and the channels that red, green and blue go to."""
    images = (Image.new("RGB", (90, 60), colour) for colour in ("black", "white", "red"))
    black, white, red = (_pixels(processor, image).mean((1, 2)) for image in images)
    return black, white, [2, 1, 0] if red[0] < (black[0] + white[0]) / 2 else [0, 1, 2]


def preprocessing(name: str) -> dict[str, Any]:
    """Processors describe themselves in many ways. So this runs one, and finds the settings that give its pixels."""
    if (processor := _processor(name)) is None:
        return {}
    black, white, order = _colours(processor)
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8))
    probe = noise.resize((600, 400), Image.Resampling.BICUBIC)
    levels = (255 * (_pixels(processor, probe).permute(1, 2, 0) - black) / (white - black))[..., order[0]].numpy()
    interpolation = Image.Resampling(int(processor.resample)).name.lower()
    size, plane = len(levels), probe.getchannel(0)

    def error(choice: tuple[str, int]) -> float:
        mode, side = choice
        width = side if mode == "squash" else int(side * 1.5)
        resized = np.asarray(plane.resize((width, side), Image.Resampling[interpolation.upper()]))
        top, left = (side - size) // 2, (width - size) // 2
        return float(np.abs(resized[top : top + size, left : left + size] - levels).mean())

    choices = [(mode, side) for mode in ("squash", "center") for side in range(size, size * 4 // 3)]
    if levels.shape != (size, size) or error(best := min(choices, key=error)) > TOLERANCE:
        raise ValueError(f"its processor does more than resize and crop to a square. {NPZ_WAY}")
    std = 1 / (white - black)
    return {
        "size": size,
        "crop": size / (best[1] + 1e-6),  # The size is later divided by this, and rounded down.
        "crop_mode": best[0],
        "interpolation": interpolation,
        "mean": (0 - black * std)[order].round(decimals=5).tolist(),
        "std": std[order].round(decimals=5).tolist(),
    }
