"""The points of a search: a grid, random samples, or each grid point with each sample, for each variant."""

import copy
import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from omegaconf import DictConfig, OmegaConf

from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.plan.compose import key_errors
from oodcast.harness.spec.plan import VARIANT
from oodcast.harness.spec.settings import SearchConfig, axis_key, check_value, flatten

MAX_TRIALS = 1_000_000


def search_points(config: DictConfig, search: SearchConfig) -> list[dict[str, Any]]:
    """The swept settings of each point, by dotted key, checked against the schema."""
    scratch = copy.deepcopy(config)
    grid = {key: _typed(scratch, key, _grid_axis(key, axis)) for key, axis in _axes(search.grid)}
    ranges = dict(_axes(search.random))
    if both := grid.keys() & ranges.keys():
        raise BadInput(f"{both.pop()} is in both search.grid and search.random")
    variants = [_variant(scratch, str(name), settings, [*grid, *ranges]) for name, settings in search.variants.items()]
    samples = search.samples if ranges else 1
    count = math.prod(map(len, grid.values())) * samples * search.seeds * max(1, len(variants))
    if count > MAX_TRIALS:
        raise BadInput(f"search: {count:,} trials are more than the limit of {MAX_TRIALS:,}")
    drawn = {key: _typed(scratch, key, _draws(key, axis, search)) for key, axis in ranges.items()}
    return [
        variant | dict(zip(grid, values, strict=True)) | {key: draws[sample] for key, draws in drawn.items()}
        for variant in variants or [{}]
        for values in itertools.product(*grid.values())
        for sample in range(samples)
    ]


def _variant(scratch: DictConfig, name: str, settings: Any, swept: list[str]) -> dict[str, Any]:
    if not isinstance(settings, dict):
        raise BadInput(f"search.variants.{name} must be a mapping of keys to values, such as {{model: mlp}}")
    found = {key: _typed(scratch, key, [value])[0] for key, value in _axes(settings)}
    if both := found.keys() & swept:
        raise BadInput(f"{both.pop()} is both swept and set by search.variants.{name}")
    return {VARIANT: name} | found


def _axes(space: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, axis in flatten(space).items():
        if not key.startswith(("model", "train.", "data.")):
            raise BadInput(f"search: {key} cannot be swept; only keys under model, train and data can")
        yield axis_key(key), axis


def _grid_axis(key: str, axis: Any) -> list[Any]:
    if not isinstance(axis, dict):
        if axis == []:
            raise BadInput(f"search.grid.{key} has no values")
        return axis if isinstance(axis, list) else [axis]
    with as_bad_input(f"search.grid.{key}"):
        count = axis.get("count")
        if not isinstance(count, int) or not 2 <= count <= MAX_TRIALS:
            raise ValueError(f"a range needs a count from 2 to {MAX_TRIALS:,}")
        return [_between(axis, step / (count - 1)) for step in range(count)]


def _draws(key: str, axis: Any, search: SearchConfig) -> list[Any]:
    # Each key has its own random stream, so more samples or another key leave the earlier draws as they were.
    stream = random.Random(f"{search.sample_seed} {key}")
    positions = [stream.random() for _ in range(search.samples)]
    if isinstance(axis, list) and axis:
        return [axis[int(position * len(axis))] for position in positions]
    with as_bad_input(f"search.random.{key}"):
        return [_between(axis, position) for position in positions]


def _between(axis: Any, position: float) -> float:
    if not isinstance(axis, dict) or not {"low", "high"} <= axis.keys() <= {"low", "high", "log", "count"}:
        raise ValueError("expected a list of values, or a range with low, high and optionally log")
    low, high = axis["low"], axis["high"]
    if not low < high or (axis.get("log") and low <= 0):
        raise ValueError("low must be less than high, and above 0 on a log scale")
    value = low * (high / low) ** position if axis.get("log") else low + (high - low) * position
    # Values are rounded to six digits, so that an id does not depend on the last bit of this machine's pow.
    return round(value) if isinstance(low + high, int) and high - low > 1 else float(f"{value:.6g}")


def _typed(scratch: DictConfig, key: str, values: list[Any]) -> list[Any]:
    """The values as the schema converts them."""
    section, name, *_ = [*key.split("."), ""]
    typed = []
    with key_errors():
        limits = {each.name: each.metadata for each in fields(OmegaConf.get_type(scratch[section]) or object)}  # type: ignore[arg-type]
        for value in values:
            OmegaConf.update(scratch, key, value, merge=False)
            node = OmegaConf.select(scratch, key)
            typed.append(OmegaConf.to_container(node) if OmegaConf.is_config(node) else node)
            check_value(key, typed[-1], limits[name])
    return typed
