"""A model, whether it is a trial, a checkpoint or a pretrained net. `runtime.nets.load` builds it."""

from dataclasses import dataclass

from oodcast.harness.spec.settings import ModelConfig


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    size: int
    channels: int = 3
    crop: float | None = None
    crop_mode: str | None = None
    interpolation: str = "bilinear"
    pixel_range: list[float] | None = None
    mean: list[float]
    std: list[float]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    model: ModelConfig
    """The architecture, and the checkpoint or the pretrained weights that it starts from."""
    input: Preprocessing
    classes: list[str]
    """In the order of the logits. If it is empty, the net is built with its own number of them."""
    checkpoint_digest: str = ""
    """If it is set, the checkpoint must still have this hash."""
    weights: str = ""
    """A trial's `weights.pt`."""


def input_text(given: Preprocessing) -> str:
    crop = f"{given.crop_mode or 'center'} crop of {given.crop:.3g}" if given.crop else "no crop"
    mean, std = (" ".join(f"{value:.4g}" for value in values) for values in (given.mean, given.std))
    return f"{given.channels} x {given.size} x {given.size}, {crop}, {given.interpolation}, mean {mean}, std {std}"
