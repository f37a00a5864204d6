"""A named model with its checkpoint, on folders of images."""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from oodcast.datasets import ImageSet, load
from oodcast.datasets.loading import UNLABELLED, split_marker
from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.arrays import check_outputs
from oodcast.harness.api.estimate.single import Inputs, given_inputs
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.ranks import Ranks, pick_device
from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.settings import ModelConfig, check_normalisation
from oodcast.harness.store.run import TrialFolder
from oodcast.models.checkpoints import matched, read_checkpoint


def inputs_of_images(arguments: Namespace) -> Inputs:
    ranks = Ranks(pick_device(0))
    with as_bad_input(f"--model {arguments.model}" if arguments.model else "--checkpoint"):
        spec, classes = _model_spec(arguments)
        model, shape = nets.load(spec, ranks.device), nets.shape_of(spec.input)

    def read(option: str, reference: str) -> ImageSet:
        root = os.environ.get("OODCAST_DATA")
        with as_bad_input(f"{option} {split_marker(reference)[1]}"):
            sets = load(reference, Path(root) if root else None, shape)
            if len(sets) > 1:
                raise ValueError(f"it holds several sets ({', '.join(each.name for each in sets[:6])}): name one")
            return sets[0]

    def run(images: ImageSet) -> Outputs:
        with as_bad_input(f"the model cannot take images of {shape.size} x {shape.size}"):
            features, logits = forward(model, images.images, ranks, features=True)
        check_outputs(f"the model on {images.name}", logits, features)
        return Outputs(logits, features, lambda: images.images)

    sets = {"source": read("--source", arguments.source), "target": read("--target", UNLABELLED + arguments.target)}
    if arguments.train:
        sets["train"] = read("--train", arguments.train)
    outputs = {"source": run(sets["source"])}
    with as_bad_input(f"--source {arguments.source}"):
        source = _in_the_models_order(sets["source"], outputs["source"].logits, classes)
    with as_bad_input("--train"):
        labels = {role: each.with_classes(source.classes).labels for role, each in sets.items() if each.classes}
    outputs["target"] = run(sets["target"])
    images = {role: each.images for role, each in sets.items()}
    return given_inputs(outputs, labels, has_features=True, ranks=ranks, model=model, images=images)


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


def _model_spec(arguments: Namespace) -> tuple[ModelSpec, list[str] | None]:
    """With the names of its classes, if it knows them."""
    trial = TrialFolder(Path(arguments.model).expanduser() if arguments.model else arguments.checkpoint.parent)
    if trial.training.exists():
        spec = nets.trained_spec(trial)
        return replace(spec, weights=str(arguments.checkpoint or trial.weights)), spec.classes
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
    crop = None if arguments.input_size else min(1.0, own["crop_pct"])
    given = Preprocessing(size=size, crop=crop, interpolation=own.get("interpolation", "bilinear"), mean=mean, std=std)
    config, classes = ModelConfig(name=arguments.model, pretrained=not arguments.checkpoint), None
    if arguments.checkpoint:
        config.checkpoint = str(arguments.checkpoint)
        with as_bad_input(f"--checkpoint {arguments.checkpoint}"):
            count = _class_count(
                lambda count: nets.architecture(config, count, given), read_checkpoint(arguments.checkpoint)
            )
    elif own:
        from timm.data.imagenet_info import ImageNetInfo

        count = own["num_classes"]
        classes = ImageNetInfo().label_names() if count == 1000 else None
    else:
        raise ValueError("it needs --checkpoint")
    return ModelSpec(model=config, input=given, classes=classes or list(map(str, range(count)))), classes


def _timm_settings(name: str) -> dict[str, Any]:
    import timm

    found = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    return dict(found.to_dict()) if found else {}


def _class_count(build: Callable[[int], nn.Module], state: dict[str, Tensor]) -> int:
    """It is the length of whatever changes with it."""
    two, three = build(2), build(3).state_dict()
    heads = [name for name, value in two.state_dict().items() if value.shape[:1] != three[name].shape[:1]]
    return len(matched(two, state)[heads[0]]) if heads else 2
