"""A model, whether it is a trial, a checkpoint or a pretrained net. `runtime.nets.load` builds it."""

from dataclasses import dataclass

from oodcast.harness.spec.settings import ModelConfig


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    size: int
    channels: int = 3
    crop: float | None = None
    interpolation: str = "bilinear"
    mean: list[float]
    std: list[float]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    model: ModelConfig
    """The architecture, and the checkpoint or the pretrained weights that it starts from."""
    input: Preprocessing
    classes: list[str]
    """In the order of the logits."""
    checkpoint_digest: str = ""
    """If it is set, the checkpoint must still have this hash."""
    weights: str = ""
    """A trial's `weights.pt`."""
