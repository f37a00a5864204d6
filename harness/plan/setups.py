"""Checking a model against its data before any job starts."""

from dataclasses import replace

import torch

from oodcast.datasets import ImageSet
from oodcast.datasets.catalog import is_named
from oodcast.harness.code import is_user_code, short_name, user_version
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.plan.paths import absolute, absolute_code
from oodcast.harness.runtime import nets
from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.plan import Setup, Suite
from oodcast.harness.spec.settings import DataConfig, ModelConfig, check_normalisation
from oodcast.models import Classifier, is_variance_preserving
from oodcast.models.preserving import is_complete


def describe_setup(
    model: ModelConfig, data: DataConfig, suite: Suite, index: int, train: ImageSet, *, download: bool
) -> Setup:
    """Build the net and run it once. That also fetches pretrained weights, which compute nodes often cannot."""
    model = replace(model, name=absolute_code(model.name), checkpoint=model.checkpoint and absolute(model.checkpoint))
    if model.checkpoint and not data.classes and suite.classes != sorted(suite.classes) and not is_named(data.source):
        raise BadInput("data.classes: list the checkpoint's classes, since tools sort these names in different orders")
    with as_bad_input(f"model {short_name(model.name)}"):
        unnormalised = Preprocessing(size=suite.size, channels=suite.channels, mean=[0], std=[1])
        present = replace(model, pretrained=model.pretrained and download)
        net = nets.load(ModelSpec(model=present, input=unnormalised, classes=suite.classes)).net
        mean, std = _normalisation(
            data, train, getattr(net, "pretrained_cfg", {}) if model.pretrained or model.checkpoint else {}
        )
        with torch.no_grad():
            _, logits = Classifier(net, mean, std).eval().outputs(train.images[torch.tensor([0, 0])])
        if logits.shape != (2, len(suite.classes)):
            raise ValueError(
                f"it gives logits of shape {tuple(logits.shape)} for 2 images of {len(suite.classes)} classes"
            )
    return Setup(
        label=short_name(model.name),
        model=model,
        momentum=0.0 if is_variance_preserving(model.name) else 0.9,
        mean=mean,
        std=std,
        parameters=sum(tensor.numel() for tensor in net.state_dict().values()),
        checkpoint_digest=nets.checkpoint_digest(model),
        code=user_version(model.name) if is_user_code(model.name) else model.name,
        suite=index,
        preserving=is_variance_preserving(model.name)
        and is_complete(model.options, len(suite.classes), pooled=model.name != "vp_mlp"),
    )


def _normalisation(
    data: DataConfig, train: ImageSet, pretrained: dict[str, list[float]]
) -> tuple[list[float], list[float]]:
    if len(pretrained.get("mean", ())) == data.channels:
        mean, std = pretrained["mean"], pretrained["std"]
    else:
        mean, std = train.channel_statistics()
    mean, std = data.mean or mean, data.std or std
    check_normalisation(mean, std, data.channels, "data.mean and data.std")
    # Rounded, because they are part of the trial's id.
    return [round(value, 4) for value in mean], [max(round(value, 4), 1e-4) for value in std]
