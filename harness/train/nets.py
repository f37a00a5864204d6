"""A trial's net, as it is before training."""

import torch
from torch import nn

from oodcast.harness.code import is_user_code, load_user_object
from oodcast.harness.plan.model import Setup, Suite
from oodcast.harness.plan.schema import ModelConfig
from oodcast.models import Classifier, create_model


def build_net(model: ModelConfig, suite: Suite) -> nn.Module:
    classes = len(suite.classes)
    if not is_user_code(model.name):
        shape = {"in_chans": suite.channels, "input_size": suite.size}
        return create_model(model.name, num_classes=classes, pretrained=model.pretrained, **shape, **model.options)
    net = load_user_object(model.name)(num_classes=classes, **model.options)
    if not isinstance(net, nn.Module):
        raise ValueError(f"it gives a {type(net).__name__}, not a torch.nn.Module")
    return net


def initial_model(setup: Setup, suite: Suite, seed: int, device: torch.device) -> Classifier:
    """Made on the CPU, so that the weights depend on the seed and not on the device."""
    torch.manual_seed(seed)
    net = build_net(setup.model, suite)
    return Classifier(net, setup.mean, setup.std, channels_last=not is_user_code(setup.model.name)).to(device)
