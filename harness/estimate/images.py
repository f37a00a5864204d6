"""A named model with its checkpoint, on folders of images."""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from oodcast.datasets import ImageSet, Shape, load
from oodcast.datasets.loading import UNLABELLED, split_marker
from oodcast.estimators import Outputs
from oodcast.harness.code import is_user_code
from oodcast.harness.errors import BadInput, blame
from oodcast.harness.estimate.arrays import check_outputs
from oodcast.harness.estimate.single import Evidence
from oodcast.harness.plan.schema import ModelConfig, check_normalisation
from oodcast.harness.score.subject import model_outputs
from oodcast.harness.store.run import TrialFolder
from oodcast.harness.store.trained import load_trial
from oodcast.harness.train.nets import architecture
from oodcast.harness.train.ranks import Ranks, pick_device
from oodcast.models import Classifier
from oodcast.models.checkpoints import load_checkpoint, matched, read_checkpoint

type Loaded = tuple[Classifier, Shape, list[str] | None]
"""With the names of its classes, if it knows them."""


def evidence_of_images(arguments: Namespace) -> Evidence:
    with blame(f"--model {arguments.model}" if arguments.model else "--checkpoint"):
        model, shape, classes = _load_model(arguments)
    ranks = Ranks(pick_device(0))
    model.to(ranks.device)

    def read(option: str, reference: str) -> ImageSet:
        root = os.environ.get("OODCAST_DATA")
        with blame(f"{option} {split_marker(reference)[1]}"):
            sets = load(reference, Path(root) if root else None, shape)
            if len(sets) > 1:
                raise ValueError(f"it holds several sets ({', '.join(each.name for each in sets[:6])}): name one")
            return sets[0]

    def run(images: ImageSet) -> Outputs:
        with blame(f"the model cannot take images of {shape.size} x {shape.size}"):
            outputs = model_outputs(lambda: model, lambda: images.images, None, True, ranks)
        check_outputs(f"the model on {images.name}", outputs.logits, outputs.features)
        return outputs

    source, target = read("--source", arguments.source), read("--target", UNLABELLED + arguments.target)
    train = read("--train", arguments.train) if arguments.train else None
    known = run(source)
    with blame(f"--source {arguments.source}"):
        source = _in_the_models_order(source, known.logits, classes)
    with blame("--train"):
        labels = train.with_classes(source.classes).labels if train and train.classes else None
    training = cache(lambda: run(train)) if train else None
    return Evidence(
        source=known,
        labels=source.labels,
        target=run(target),
        has_features=True,
        training=training,
        training_images=train.images if train else None,
        training_labels=labels,
        model=model,
        ranks=ranks,
    )


def _in_the_models_order(source: ImageSet, logits: Tensor, classes: list[str] | None) -> ImageSet:
    """A checkpoint has no class names. Tools sort them in two ways, and the source's labels show which it was."""
    if not source.classes:
        raise ValueError("it needs labels: a folder for each class")
    if classes:
        return source.with_classes(classes)
    count, orders = logits.shape[1], []
    if len(source.classes) == count:
        orders += [sorted(source.classes), list(source.classes)]
    if set(source.classes) <= set(numbers := [str(number) for number in range(count)]):
        orders.append(numbers)
    if not orders:
        raise ValueError(f"it has {len(source.classes)} classes, but the model has {count}")
    return max(map(source.with_classes, orders), key=lambda each: int((each.labels == logits.argmax(1)).sum()))


def _load_model(arguments: Namespace) -> Loaded:
    trial = TrialFolder(Path(arguments.model).expanduser() if arguments.model else arguments.checkpoint.parent)
    if trial.training.exists():
        return load_trial(trial, arguments.checkpoint or trial.weights)
    if not arguments.model:
        raise BadInput("--checkpoint needs --model, unless it is a trial's weights.pt")
    if arguments.input_size is not None and not 1 <= arguments.input_size <= 2048:
        raise BadInput(f"--input-size must be from 1 to 2048, not {arguments.input_size}")
    own = _timm_settings(arguments.model)
    size, mean, std = (
        arguments.input_size or own.get("input_size", [0])[-1],
        arguments.mean or own.get("mean"),
        arguments.std or own.get("std"),
    )
    if not (size and mean and std):
        raise ValueError("it has no preprocessing of its own: give --input-size, --mean and --std")
    check_normalisation(mean, std, 3, "--mean and --std")
    shape = Shape(
        size, 3, None if arguments.input_size else min(1.0, own["crop_pct"]), own.get("interpolation", "bilinear")
    )
    config, classes = ModelConfig(name=arguments.model, pretrained=not arguments.checkpoint), None
    if arguments.checkpoint:
        with blame(f"--checkpoint {arguments.checkpoint}"):
            net = _from_state(lambda count: architecture(config, count, 3, size), read_checkpoint(arguments.checkpoint))
    elif own:
        from timm.data.imagenet_info import ImageNetInfo

        net = architecture(config, own["num_classes"], 3, size)
        classes = ImageNetInfo().label_names() if own["num_classes"] == 1000 else None
    else:
        raise ValueError("it needs --checkpoint")
    return Classifier(net, mean, std, channels_last=not is_user_code(config.name)), shape, classes


def _timm_settings(name: str) -> dict[str, Any]:
    import timm

    found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    return dict(found.to_dict()) if found else {}


def _from_state(build: Callable[[int], nn.Module], state: dict[str, Tensor]) -> nn.Module:
    """The class count is the length of whatever changes with it."""
    two, three = build(2), build(3).state_dict()
    heads = [name for name, value in two.state_dict().items() if value.shape[:1] != three[name].shape[:1]]
    net = build(len(matched(two, state)[heads[0]])) if heads else two
    load_checkpoint(net, state)
    return net
