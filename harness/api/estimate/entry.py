"""`oodcast.estimate`, which `oodcast estimate` calls too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from typing import Any

from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

from oodcast.datasets.arrays import image_and_label
from oodcast.harness.api.estimate.answers import answers, chosen_estimators
from oodcast.harness.api.estimate.arrays import holds_outputs, inputs_of_arrays
from oodcast.harness.api.estimate.images import ImageSets, inputs_of_images
from oodcast.harness.api.estimate.inputs import Inputs, option_of
from oodcast.harness.api.estimate.loaders import as_arrays, inputs_of_loaders
from oodcast.harness.api.estimate.text import Answer
from oodcast.harness.api.models import LoadedModel
from oodcast.harness.api.notebook import references_to
from oodcast.harness.code import forget_files
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.runtime.brought import Brought, bring, bring_module, check_as_trained
from oodcast.harness.runtime.devices import pick_device
from oodcast.harness.score.methods import kept_random_state
from oodcast.harness.spec.settings import DataConfig, MetaConfig, ModelConfig, check_pixel_range, check_value
from oodcast.harness.store.cache import Cache
from oodcast.models.outputs import unwrapped_net

type Place = str | PathLike[str]


def estimate(
    model: nn.Module | Place | None = None,
    source: Any = None,
    target: Any = None,
    *,
    train: Any = None,
    checkpoint: Place | Sequence[Place] | None = None,
    checkpoint_entry: str | None = None,
    model_options: Mapping[str, Any] | None = None,
    input_size: int | None = None,
    crop: float | None = None,
    interpolation: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None,
    pixel_range: Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    allow_weak: bool = False,
    estimators: Any = (),
    meta_sets: int = MetaConfig.sets,
    backbone: str | None = None,
) -> Answer:
    """Estimate a model's accuracy on `target`, whose labels are not read. docs/estimate.md has the details.

    The arguments are the options of `oodcast estimate`. `model` may also be a module, a set may also be a loader, a
    `Dataset` or a dictionary of arrays, and an estimator may also be a class or an instance. `mean` and `std` are
    applied to raw images, and `normalisation` is the `(mean, std)` that a loader has already applied. Several targets
    or checkpoints give an answer for each. The module and the random state are left as they were.
    """
    if source is None or target is None:
        raise BadInput("give both a source and a target")
    forget_files()
    if not isinstance(model, nn.Module | str | PathLike | None):
        raise BadInput(f"model must be a torch.nn.Module or a name, and not a {type(model).__name__}")
    prepares = any(each is not None for each in (input_size, crop, interpolation, mean, std, pixel_range))
    if normalisation is not None:
        with as_bad_input("normalisation must be (mean, std)"):
            mean, std = normalisation
    stated = _stated(
        size=input_size, crop=crop, interpolation=interpolation, mean=mean, std=std, pixel_range=pixel_range
    )
    if classes is not None:
        stated["classes"] = [str(name) for name in classes]
    check_value("--meta-sets", meta_sets, MetaConfig.__dataclass_fields__["sets"].metadata)
    asked = references_to(estimators, for_jobs=False)
    chosen, cache, found = chosen_estimators(asked, backbone), Cache(), []
    checkpoints = [checkpoint] if isinstance(checkpoint, str | PathLike) else list(checkpoint or [])
    files: list[str | None] = [fspath(each) for each in dict.fromkeys(checkpoints)] or [None]
    sets = ImageSets(_named("source", source), _targets(target), None if train is None else _named("train", train))
    if isinstance(model, nn.Module) and checkpoints:
        raise BadInput("checkpoint: load it into the module, or give the model by its name")
    with kept_random_state(), _evaluating(model):
        for file in files:
            config = ModelConfig(
                name="", checkpoint=file, checkpoint_entry=checkpoint_entry, options=dict(model_options or {})
            )
            inputs = _inputs(model, config, sets, stated, allow_weak=allow_weak, prepares=prepares)
            each = answers(inputs, chosen, asked, MetaConfig(sets=meta_sets), cache)
            found += [{"target": name, "checkpoint": file} | one for name, one in zip(sets.targets, each, strict=True)]
    answer = Answer(found[0] if len(found) == 1 else {"answers": found})
    answer.lists_all = bool(asked)
    return answer


def _stated(**settings: Any) -> dict[str, Any]:
    stated = {name: value for name, value in settings.items() if value is not None}
    if isinstance(sides := stated.get("size"), Sequence):
        if len(set(sides)) != 1:
            raise BadInput(f"--input-size is the side of a square, and cannot be {sides}")
        stated["size"] = sides[0]
    for name in stated.keys() & {"size", "crop", "interpolation"}:
        check_value(option_of(name), stated[name], DataConfig.__dataclass_fields__[name].metadata)
    for name in stated.keys() & {"mean", "std", "pixel_range"}:
        values = [stated[name]] if isinstance(stated[name], int | float) else stated[name]
        stated[name] = [float(value) for value in values]
        for value in stated[name]:
            check_value(option_of(name), value, {})
    check_pixel_range(stated.get("pixel_range"), "--pixel-range")
    return stated | ({"crop_mode": "center"} if "crop" in stated else {})


def _named(role: str, data: Any) -> tuple[str, Any]:
    return (fspath(data), fspath(data)) if isinstance(data, str | PathLike) else (role, data)


def _targets(target: Any) -> dict[str, Any]:
    if isinstance(target, Mapping) and not target.keys() & {"logits", "probabilities", "images"}:
        return {str(name): _named("", data)[1] for name, data in target.items()}
    if (
        isinstance(target, list | tuple)
        and target
        and all(isinstance(each, str | PathLike | DataLoader | Dataset) for each in target)
    ):
        return dict(_named(f"target {place}", data) for place, data in enumerate(target, 1))
    return dict([_named("target", target)])


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Eval mode, and afterwards each module's own. An exported program refuses both calls, and has no modes."""
    modes = {module: module.training for module in model.modules()} if isinstance(model, nn.Module) else {}
    try:
        if modes:
            with suppress(NotImplementedError):
                model.eval()
        yield
    finally:
        for module, mode in modes.items():
            if module.training != mode:
                with suppress(NotImplementedError):
                    module.train(mode)


def _is_raw(data: Any) -> bool:
    """Whether these are images that oodcast must prepare, and not batches that are ready for the model."""
    if isinstance(data, str | Mapping):
        return True
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__") and len(data) > 0
    return is_indexed and isinstance(image_and_label(data[0])[0], Image.Image)


def _inputs(
    model: Any, config: ModelConfig, sets: ImageSets, stated: dict[str, Any], *, allow_weak: bool, prepares: bool
) -> Inputs:
    """`prepares` is whether the caller has asked for images to be resized or normalised."""
    everything = [sets.source[1], *sets.targets.values(), *([sets.train[1]] if sets.train else [])]
    has_model = model is not None or config.checkpoint is not None
    if {holds_outputs(data) for data in everything} != {not has_model}:
        raise BadInput("give images with --model, or .npz files of logits without it, for all the sets alike")
    if not has_model:
        if unused := stated.keys() - {"classes"}:
            raise BadInput(f"{option_of(min(unused))} is for images, and these are outputs")
        return inputs_of_arrays(sets.source, sets.targets, sets.train, stated.get("classes"), allow_weak=allow_weak)
    kinds = {_is_raw(data) for data in everything}
    if isinstance(model, nn.Module) and kinds == {False} and not prepares:
        train = sets.train[1] if sets.train else None
        return inputs_of_loaders(
            unwrapped_net(model), sets.source[1], sets.targets, train, stated, allow_weak=allow_weak
        )
    if not all(_is_raw(data) or isinstance(data, Dataset) or as_arrays(data) for data in everything):
        raise BadInput(
            "batches are taken as ready for the model. Give the model as a module and every set as batches, "
            "with normalisation=(mean, std) in place of input_size, mean and std"
        )
    return inputs_of_images(_brought(model, config, stated), sets, allow_weak=allow_weak)


def _brought(model: Any, config: ModelConfig, stated: dict[str, Any]) -> Brought:
    if isinstance(model, LoadedModel):
        check_as_trained(stated, model.input, model.classes, option_of)
        return bring_module(model.net, vars(model.input) | {"classes": model.classes} | stated, option_of)
    if isinstance(model, nn.Module):
        return bring_module(unwrapped_net(model), stated, option_of)
    config.name = "" if model is None else absolute_code(fspath(model))
    return bring(config, stated, option_of, pick_device(0))
