"""Checking a model against its data before any job starts."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from oodcast.datasets import ImageSet
from oodcast.datasets.catalog import is_named
from oodcast.harness.code import is_user_code, short_name, user_version
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.plan.paths import absolute_model
from oodcast.harness.runtime import nets
from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.plan import Plan, Setup, Suite, Trial
from oodcast.harness.spec.settings import DataConfig, ModelConfig, check_normalisation
from oodcast.harness.store.run import Run
from oodcast.harness.store.scores import Stored
from oodcast.models import Classifier, is_variance_preserving
from oodcast.models.outputs import run_net
from oodcast.models.preserving import default_reach, head_options, is_complete, open_head_options
from oodcast.models.publishers import TORCHVISION, TRANSFORMERS, local_files, published


def describe_setup(
    model: ModelConfig, data: DataConfig, suite: Suite, index: int, train: ImageSet, *, download: bool, set_head: bool
) -> Setup:
    """Build the net and run it once. That also fetches pretrained weights, which compute nodes often cannot.

    With `set_head`, the head of a variance-preserving MLP is written into its options, and so into its trials' ids.
    """
    model = absolute_model(model)
    if model.checkpoint and not data.classes and suite.classes != sorted(suite.classes) and not is_named(data.source):
        raise BadInput("data.classes: list the checkpoint's classes, since tools sort these names in different orders")
    with as_bad_input(f"model {short_name(model.name)}"):
        unnormalised = Preprocessing(size=suite.size, channels=suite.channels, mean=[0], std=[1])
        present = replace(model, pretrained=model.pretrained and download)
        net = nets.load(ModelSpec(model=present, input=unnormalised, classes=suite.classes)).net
        own = getattr(net, "pretrained_cfg", None) or (
            published(model.name) if model.name.startswith((TORCHVISION, TRANSFORMERS)) else {}
        )
        mean, std = _normalisation(data, train, own if model.pretrained or model.checkpoint else {})
        with torch.no_grad():
            inputs = Classifier(net, mean, std).eval().normalise(train.images[torch.tensor([0, 0])])
            features, logits, adapted, _ = run_net(net, inputs, len(suite.classes))
        if logits.shape != (2, len(suite.classes)):
            raise ValueError(
                f"it gives logits of shape {tuple(logits.shape)} for 2 images of {len(suite.classes)} classes"
            )
    most_reach = default_reach(len(suite.classes), pooled=True)
    if model.name == "vp_mlp":
        head = head_options(features.shape[1], len(suite.classes))
        most_reach = head["reach"]
        if set_head and has_open_head(model):
            model = replace(model, options=model.options | {key: head[key] for key in open_head_options(model.options)})
    return Setup(
        label=short_name(model.name),
        model=model,
        momentum=0.0 if is_variance_preserving(model.name) else 0.9,
        mean=mean,
        std=std,
        parameters=sum(tensor.numel() for tensor in net.state_dict().values()),
        checkpoint_digest=nets.checkpoint_digest(model),
        code=user_version(model.name) if is_user_code(model.name) else _without_place(model.name),
        adapted=is_user_code(model.name) and (adapted or _changes_timms_forward(net)),
        suite=index,
        features=features.shape[1],
        preserving=is_variance_preserving(model.name) and is_complete(model.options, most_reach),
    )


def has_open_head(model: ModelConfig) -> bool:
    """Whether it is a variance-preserving MLP whose head neither its options nor a checkpoint decide."""
    return model.name == "vp_mlp" and not model.checkpoint and bool(open_head_options(model.options))


def check_logits_were_read_rightly(run: Run, plan: Plan, trials: list[Trial], *, run_nets: bool) -> None:
    """Format 1 stored wrong logits for some users' nets. New estimates must not be built on them."""
    for index, trial in {trial.setup: trial for trial in trials}.items():
        setup, folder = plan.setups[index], run.trial(trial)
        if setup.adapted or not (is_user_code(setup.model.name) and trial.id in plan.inherited.ids.values()):
            continue
        stored = Stored.read(folder)
        arrays = [stored.array(name) for name in stored.places if name.startswith("logits/")][:1]
        misread = any(each.min() >= 0 and np.allclose(each.sum(1), 1, atol=1e-3) for each in arrays)
        if run_nets and folder.weights.exists():
            misread = misread or _changes_timms_forward(nets.load(nets.trained_spec(folder)).net)
        if misread:
            raise BadInput(f"an earlier release misread the logits of {setup.label}: `oodcast run` trains it again")


def _without_place(name: str) -> str:
    """A model in a folder or a file counts by the hash of its files."""
    return name.partition(":")[0] if local_files(name) else name


def _changes_timms_forward(net: nn.Module) -> bool:
    return hasattr(net, "forward_head") and not type(net).forward.__module__.startswith("timm.")


def _normalisation(
    data: DataConfig, train: ImageSet, pretrained: dict[str, list[float]]
) -> tuple[list[float], list[float]]:
    if len(pretrained.get("mean", ())) == data.channels:
        mean, std = pretrained["mean"], pretrained["std"]
    else:
        mean, std = train.channel_statistics()
    mean, std = data.mean or mean, data.std or std
    check_normalisation(mean, std, data.channels, "data.mean and data.std")
    # They are rounded, because they are part of the trial's id.
    return [round(value, 4) for value in mean], [max(round(value, 4), 1e-4) for value in std]
