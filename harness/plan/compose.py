"""A sweep file and `key=value` overrides, composed by Hydra into one checked configuration."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import msgspec
import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from oodcast.harness.code import PACKAGE, is_user_code
from oodcast.harness.errors import BadInput, as_bad_input, nearest
from oodcast.harness.spec.settings import ClusterConfig, SweepConfig, axis_key, check_bounds, flatten
from oodcast.harness.spec.text import read_yaml

SWEEPS = PACKAGE / "sweeps"
GROUPS = ("data", "cluster")
"""On the command line, `model=NAME` is short for `model.name=NAME`."""
FREE_KEYS = (
    "search.grid",
    "search.random",
    "search.variants",
    "model.options",
    "options",
    "published",
    "cluster.additional_parameters",
)
"""These take any key under them, with no + in front."""
TEXT_KEYS = (
    "data.root",
    "data.source",
    "data.corrupt",
    "data.holdout",
    "model.checkpoint",
    "meta.photos",
    "store.cache",
)
"""Paths, which are taken as typed: a comma or a # in one means nothing."""


@dataclass(kw_only=True)
class RunConfig(SweepConfig):
    cluster: ClusterConfig = field(default_factory=ClusterConfig)


ConfigStore.instance().store(name="schema", node=RunConfig, replace=True)


def built_in(group: str = "") -> list[str]:
    """The names of the built-in sweeps, or of a group's choices."""
    return sorted(file.stem for file in (SWEEPS / group).glob("*.yaml") if not file.stem.startswith("_"))


def compose_sweep(sweep: str, overrides: Sequence[str]) -> DictConfig:
    """`sweep` is a built-in name or a YAML file."""
    with key_errors():
        return apply_overrides(_compose(sweep, _choices(overrides)), overrides)


def apply_overrides(config: DictConfig, overrides: Sequence[str]) -> DictConfig:
    choices = _choices(overrides)
    with key_errors():
        for free in FREE_KEYS:
            OmegaConf.set_struct(OmegaConf.select(config, free), False)
        for group, choice in choices.items():
            # A choice on the command line wins over what the sweep's own file says of that group.
            content = _load(SWEEPS / group / f"{choice}.yaml")
            for key, value in flatten(content.get(group, content), f"{group}.").items():
                _set(config, key, value)
        last = dict(map(_split, overrides))
        for key, value in map(_split, overrides):
            if key not in GROUPS or (key not in choices and value == last[key]):
                override(config, key, value)
    return config


def _choices(overrides: Sequence[str]) -> dict[str, str]:
    """The built-in choice of each group. As for any key, the last on the command line wins."""
    return {
        key: value for key, value in dict(map(_split, overrides)).items() if key in GROUPS and value in built_in(key)
    }


def checked(config: DictConfig) -> tuple[SweepConfig, ClusterConfig]:
    with key_errors():
        result = cast(RunConfig, OmegaConf.to_object(config))
    check_bounds(result)
    return SweepConfig(**{key: value for key, value in vars(result).items() if key != "cluster"}), result.cluster


def composed(sweep: Any, **sections: Any) -> DictConfig:
    """Settings as a configuration that takes overrides."""
    with key_errors():
        content = msgspec.to_builtins(sweep) | msgspec.to_builtins(sections)
        return cast(DictConfig, OmegaConf.merge(OmegaConf.structured(RunConfig), content))


def override(config: DictConfig, key: str, text: str) -> None:
    """Set a value. Hydra's own grammar is not used for values, since it refuses accents and more in a path."""
    key = axis_key(key)
    if key == "data" and is_user_code(text):
        _set(config, "data.source", text)
    elif key == "cluster" and text.endswith((".yaml", ".yml")):
        config.cluster.merge_with(_launcher_settings(Path(text)))
    elif key in GROUPS:
        raise BadInput(f"{key}={text}: there is no such choice; {nearest(text, built_in(key))}")
    elif key.startswith(("model.", "train.", "data.")) and key not in TEXT_KEYS and _is_sweep(text):
        override(config, f"search.grid.{key}", f"[{text}]")
    else:
        with as_bad_input(key):
            value = text if key in TEXT_KEYS and text != "null" else read_yaml(text, key)
        _set(config, key, value)


@contextmanager
def key_errors() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's reports, which run to many lines, into one that names the key."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        cause = error if isinstance(error, OmegaConfBaseException) else error.__cause__
        if not isinstance(cause, OmegaConfBaseException) or not cause.full_key:
            raise BadInput(str(error).partition("Config search path")[0].strip()) from error
        key, message = str(cause.full_key), str(cause).splitlines()[0]
        if isinstance(cause, MissingMandatoryValue):
            message = "it needs a value"
        elif "is not a ListConfig" in message:
            message = "it takes a list in brackets, such as [a] or [a,b]"
        elif isinstance(cause, AttributeError | KeyError):
            close = difflib.get_close_matches(key, flatten(OmegaConf.to_container(OmegaConf.structured(RunConfig))))
            message = "there is no such key" + (f"; did you mean {close[0]}?" if close else "")
        raise BadInput(f"{key}: {message}") from error


def _compose(sweep: str, choices: dict[str, str]) -> DictConfig:
    """The schema, then the chosen groups, then the sweep's own keys."""
    groups, own = _read_sweep(sweep, Path())
    defaults = [{group: choice} for group, choice in (groups | choices).items()]
    ConfigStore.instance().store(name="sweep", node={"defaults": ["schema", *defaults, "_self_"], **own}, replace=True)
    with initialize_config_module("oodcast.sweeps"):
        return compose("sweep")


def _read_sweep(sweep: str, folder: Path, depth: int = 0) -> tuple[dict[str, str], dict[str, Any]]:
    """The groups that a sweep's `defaults` choose, and its own keys on top of those of any sweep that they name."""
    file = SWEEPS / f"{sweep}.yaml" if sweep in built_in() else folder / sweep
    if not file.is_file():
        raise BadInput(f"{sweep} is neither a YAML file nor a built-in sweep; {nearest(sweep, built_in())}")
    groups: dict[str, str] = {}
    own, layers = _load(file), list[dict[str, Any]]()
    defaults = own.pop("defaults", [])
    if not isinstance(defaults, list) or depth > 10:
        raise BadInput(f"{file}: defaults must be a list, and must not lead back to this file")
    for entry in defaults:
        if isinstance(entry, dict):
            groups |= {key.removeprefix("override "): choice for key, choice in entry.items()}
        elif entry != "_self_":
            inherited, layer = _read_sweep(str(entry), file.parent, depth + 1)
            groups, layers = groups | inherited, [*layers, layer]
    return groups, cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(*layers, own)))


def _load(file: Path, key: str = "") -> dict[str, Any]:
    with as_bad_input(str(file)):
        try:
            content = read_yaml(file.read_bytes(), key)
        except yaml.YAMLError as error:
            raise ValueError(str(error)) from error
        if not isinstance(content, dict | None):
            raise ValueError("expected a mapping of keys to values")
    return content or {}


def _launcher_settings(file: Path) -> dict[str, Any]:
    """A `hydra/launcher` file, less what only Hydra can resolve."""
    settings = _load(file, "cluster")
    settings = settings.get("hydra", {}).get("launcher", settings)
    kept = {
        key: value
        for key, value in settings.items()
        if key not in ("defaults", "_target_") and "${hydra" not in str(value)
    }
    return {"kind": "slurm", **kept}


def _split(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals or not key:
        raise BadInput(f"{override!r} is not of the form key=value")
    return key.lstrip("+"), value


def _is_sweep(text: str) -> bool:
    return "," in text and not text.startswith(("[", "{", "'", '"'))


def _set(config: DictConfig, key: str, value: Any) -> None:
    """A value or an axis on the command line replaces the file's axis of that key."""
    axis = axis_key(key.removeprefix("search.grid.").removeprefix("search.random."))
    variants = cast(dict[str, Any], OmegaConf.to_container(config.search.variants))
    for name, settings in variants.items():
        if axis in map(axis_key, flatten(settings)):
            raise BadInput(f"{key}: the variant {name} has its own; set search.variants.{name}.{axis}")
    for kind in ("grid", "random"):
        axes = flatten(OmegaConf.to_container(config.search[kind]))
        config.search[kind].clear()
        config.search[kind].update({name: values for name, values in axes.items() if axis_key(name) != axis})
    if axis == "train.epochs":
        config.train.steps = None  # The file's steps would win over it.
    if key.startswith("search.variants.") and key.count(".") > 2:
        name, _, own = key.removeprefix("search.variants.").partition(".")
        settings = flatten(variants.get(name, {})) | flatten(value, f"{own}.")
        config.search.variants[name] = {axis_key(each): given for each, given in settings.items()}
    elif key.startswith(("search.grid.", "search.random.")):
        config.search[key.split(".")[1]][axis] = value
    else:
        OmegaConf.update(config, key, value, merge=isinstance(value, dict) and not key.startswith("search."))
