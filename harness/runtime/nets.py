"""The one loader of nets."""

import hashlib
import inspect
import re
from annotationlib import Format
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oodcast.datasets import Shape
from oodcast.harness.code import is_user_code, load_user_object, split_reference
from oodcast.harness.errors import Unavailable
from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.settings import ModelConfig
from oodcast.harness.store import tensors
from oodcast.harness.store.records import read_config
from oodcast.harness.store.run import HASH, TrialFolder
from oodcast.models import Classifier, create_model
from oodcast.models.checkpoints import load_checkpoint, read_checkpoint

CPU = torch.device("cpu")
NO_WEIGHTS = (
    "this work needs the trial's weights, which store.weights=false or `oodcast clean` removed; "
    "delete the trial's folder to train it again"
)


def seed_torch(seed: int) -> None:
    """`torch.manual_seed` walks the stack for each kind of device that is absent, which costs more than a step."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def checkpoint_digest(model: ModelConfig) -> str:
    if not model.checkpoint:
        return ""
    with Path(model.checkpoint).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def shape_of(given: Preprocessing) -> Shape:
    return Shape(given.size, given.channels, given.crop, given.interpolation)


def architecture(model: ModelConfig, classes: int, given: Preprocessing) -> nn.Module:
    facts: dict[str, Any] = {"num_classes": classes, "in_chans": given.channels, "input_size": given.size}
    if not is_user_code(model.name):
        return create_model(model.name, pretrained=model.pretrained, **facts, **model.options)
    make = load_user_object(model.name)
    # Type hints stay text, since they may name things that are imported only under TYPE_CHECKING.
    accepted = inspect.signature(make, annotation_format=Format.STRING).parameters
    net = make(**{name: facts[name] for name in facts.keys() & accepted} | model.options)
    if not isinstance(net, nn.Module):
        raise ValueError(f"it gives a {type(net).__name__}, not a torch.nn.Module")
    return net


def load(spec: ModelSpec, device: torch.device = CPU, seed: int = 0) -> Classifier:
    """The net is made on the CPU, so that its initial weights depend on the seed and not on the device."""
    if spec.checkpoint_digest and checkpoint_digest(spec.model) != spec.checkpoint_digest:
        raise Unavailable(f"{spec.model.checkpoint} has changed since the sweep was planned")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        net = architecture(spec.model, len(spec.classes), spec.input)
    if spec.model.checkpoint:
        load_checkpoint(net, read_checkpoint(Path(spec.model.checkpoint)))
    if spec.weights:
        net.load_state_dict(tensors.load(Path(spec.weights)))
    channels_last = not is_user_code(spec.model.name)
    return Classifier(net, spec.input.mean, spec.input.std, channels_last).to(device).eval()


def trained_spec(folder: TrialFolder) -> ModelSpec:
    """From the trial's own files. What it started from may be on another machine, and plays no part."""
    if not folder.weights.exists():
        raise Unavailable(NO_WEIGHTS)
    config = read_config(folder.training)
    model = replace(config.model, name=code_as_trained(folder), pretrained=False, checkpoint=None)
    return ModelSpec(model=model, input=config.input, classes=config.classes, weights=str(folder.weights))


def code_as_trained(folder: TrialFolder) -> str:
    """The model's name. For a user's file it is the run's own copy, wherever the run has been moved since."""
    name = read_config(folder.training).model.name
    if is_user_code(name) and (inside := re.search(rf"code/{HASH}/user/.*", name)):
        moved = str(folder.training.resolve().parents[2] / inside[0])
        if split_reference(moved)[0].exists():
            return moved
    return name
