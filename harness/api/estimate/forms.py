"""Telling which form the inputs have: images, batches or outputs."""

from collections.abc import Mapping
from os import fspath
from typing import Any

from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, SequentialSampler

from oodcast.datasets.arrays import image_and_label
from oodcast.harness.api.estimate.arrays import holds_outputs, inputs_of_arrays
from oodcast.harness.api.estimate.images import ImageSets, inputs_of_images
from oodcast.harness.api.estimate.inputs import Inputs, option_of
from oodcast.harness.api.estimate.loaders import as_arrays, inputs_of_loaders
from oodcast.harness.api.models import LoadedModel
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.runtime.brought import Brought, bring, bring_module, check_as_trained
from oodcast.harness.runtime.devices import pick_device
from oodcast.harness.spec.settings import ModelConfig
from oodcast.harness.store.cache import Cache
from oodcast.models.outputs import unwrapped_net


def _is_raw(data: Any) -> bool:
    """Whether these are images that oodcast must prepare, and not batches that are ready for the model."""
    if isinstance(data, str | Mapping):
        return True
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__") and len(data) > 0
    return is_indexed and isinstance(image_and_label(data[0])[0], Image.Image)


def read_inputs(
    model: Any,
    config: ModelConfig,
    sets: ImageSets,
    stated: dict[str, Any],
    cache: Cache,
    *,
    allow_weak: bool,
    prepares: bool,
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
    return inputs_of_images(_brought(model, config, stated), sets, cache, allow_weak=allow_weak)


def _brought(model: Any, config: ModelConfig, stated: dict[str, Any]) -> Brought:
    if isinstance(model, LoadedModel):
        check_as_trained(stated, model.input, model.classes, option_of)
        return bring_module(model.net, vars(model.input) | {"classes": model.classes} | stated, option_of)
    if isinstance(model, nn.Module):
        return bring_module(unwrapped_net(model), stated, option_of)
    config.name = "" if model is None else absolute_code(fspath(model))
    return bring(config, stated, option_of, pick_device(0))


def check_fixed_order(targets: dict[str, Any]) -> None:
    for name, data in targets.items():
        if isinstance(data, DataLoader) and not isinstance(data.dataset, IterableDataset):
            sampler = getattr(data.batch_sampler, "sampler", data.batch_sampler or data.sampler)
            if not isinstance(sampler, SequentialSampler):
                raise BadInput(f"{name}: labels and suspects go by row, so its loader must not shuffle or sample")
