"""A trial's net, as it is before training."""

import hashlib
import inspect
from annotationlib import Format
from pathlib import Path
from typing import Any

import torch
from torch import nn

from oodcast.harness.code import is_user_code, load_user_object
from oodcast.harness.plan.model import Setup, Suite
from oodcast.harness.plan.schema import ModelConfig
from oodcast.models import Classifier, create_model
from oodcast.models.checkpoints import load_checkpoint, read_checkpoint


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


def build_net(model: ModelConfig, suite: Suite) -> nn.Module:
    net = architecture(model, len(suite.classes), suite.channels, suite.size)
    if model.checkpoint:
        load_checkpoint(net, read_checkpoint(Path(model.checkpoint)))
    return net


def architecture(model: ModelConfig, classes: int, channels: int, size: int) -> nn.Module:
    facts: dict[str, Any] = {"num_classes": classes, "in_chans": channels, "input_size": size}
    if not is_user_code(model.name):
        return create_model(model.name, pretrained=model.pretrained, **facts, **model.options)
    make = load_user_object(model.name)
    # Type hints stay text, since they may name things that are imported only under TYPE_CHECKING.
    accepted = inspect.signature(make, annotation_format=Format.STRING).parameters
    net = make(**{name: facts[name] for name in facts.keys() & accepted} | model.options)
    if not isinstance(net, nn.Module):
        raise ValueError(f"it gives a {type(net).__name__}, not a torch.nn.Module")
    return net


def initial_model(setup: Setup, suite: Suite, seed: int, device: torch.device) -> Classifier:
    """Made on the CPU, so that the weights depend on the seed and not on the device."""
    if checkpoint_digest(setup.model) != setup.checkpoint_digest:
        raise ValueError(f"{setup.model.checkpoint} has changed since the sweep was planned")
    seed_torch(seed)
    net = build_net(setup.model, suite)
    return Classifier(net, setup.mean, setup.std, channels_last=not is_user_code(setup.model.name)).to(device)
