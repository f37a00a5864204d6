"""Sweeps that train nothing, and score nets from elsewhere as they are."""

from dataclasses import replace
from typing import Any

import numpy as np

from oodcast.harness.code import is_user_code, short_name
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.plan.data import SuiteLoader
from oodcast.harness.plan.paths import absolute_model
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.brought import bring
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.logits import check_logits
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.source_check import check_brought
from oodcast.harness.spec.model import input_text
from oodcast.harness.spec.plan import Plan, geometry_of
from oodcast.harness.spec.settings import DataConfig, ModelConfig, SweepConfig

LEAST_IMAGES, MOST_IMAGES, PER_CLASS = 400, 1000, 8
"""The size of the sample on which a net is checked while the plan is made."""


def key_of(setting: str) -> str:
    if setting == "allow_weak":
        return "allow_weak=true"
    if setting.startswith("checkpoint"):
        return f"model.{setting}"
    return setting if setting == "model" else f"data.{setting}"


def trains_nothing(config: SweepConfig, points: list[dict[str, Any]]) -> bool:
    steps = {point.get("train.steps", config.train.steps) for point in points}
    epochs = {point.get("train.epochs", config.train.epochs) for point in points}
    return steps == {0} or (steps <= {0, None} and epochs == {0})


def as_it_is(
    model: ModelConfig, data: DataConfig, config: SweepConfig, loader: SuiteLoader, earlier: Plan | None
) -> tuple[ModelConfig, DataConfig]:
    """The settings with the net's own preprocessing and order of classes, once the source has borne them out."""
    model = absolute_model(model)
    if not (model.checkpoint or model.pretrained):
        if config.require_weights:
            raise BadInput(
                f"model.checkpoint: this sweep trains nothing, so {short_name(model.name)} needs trained weights. "
                "Give a checkpoint, or model.pretrained=true for those that timm or your own code loads"
            )
        loader.warnings.append(f"{short_name(model.name)} is scored with random weights")
        return model, data
    data = _as_in_format_1(model, data, earlier, loader) if earlier else data
    names = ("size", "crop", "crop_mode", "pixel_range", "mean", "std", "classes")
    stated = {name: getattr(data, name) for name in names if getattr(data, name) is not None}
    if data.size or data.interpolation != DataConfig.interpolation:
        stated["interpolation"] = data.interpolation
    if data.channels != DataConfig.channels:
        stated["channels"] = data.channels
    brought = bring(model, stated, key_of)
    data = replace(data, **geometry_of(brought.input), mean=brought.input.mean, std=brought.input.std)
    source, _ = loader.source(data)
    count = min(len(source), MOST_IMAGES, max(LEAST_IMAGES, PER_CLASS * len(source.classes)))
    sample, label = source.take(np.arange(count)), short_name(brought.config.checkpoint or brought.config.name)
    with as_bad_input(f"model {label}"):
        _, logits = forward(brought.model, sample.images, Ranks(nets.CPU), features=False)
    check_logits(f"model {label}", logits)
    try:
        check = check_brought(brought, sample, logits, key_of, allow_weak=config.allow_weak)
    except BadInput as refusal:
        raise BadInput(f"{label}: {refusal}") from refusal
    loader.warnings += [f"{label}: {doubt}" for doubt in (*check.doubts, *brought.doubts, *brought.warnings)]
    loader.checked.append(f"{label}: {input_text(brought.input)}; {check.accuracy:.1%} on {count:,} source images")
    if brought.other_entries:
        loader.warnings.append(
            f"{label}: its entry {brought.entry} is used, and not {' or '.join(brought.other_entries)}"
        )
    return brought.config, replace(data, classes=check.classes)


def _as_in_format_1(model: ModelConfig, data: DataConfig, earlier: Plan, loader: SuiteLoader) -> DataConfig:
    """A run of format 1 goes on with the size and normalisation that it guessed, unless others are given."""
    for setup in earlier.setups:
        suite = earlier.suites[setup.suite]
        same = (short_name(setup.model.name), setup.model.checkpoint) == (short_name(model.name), model.checkpoint)
        if same and suite.train.fingerprint in earlier.inherited.training_sets:
            if data.mean is None and is_user_code(model.name):
                loader.warnings.append(f"{setup.label} keeps this run's mean {setup.mean}: set data.mean and data.std")
            return replace(data, size=data.size or suite.size, mean=data.mean or setup.mean, std=data.std or setup.std)
    return data
