"""Reading checkpoints that were saved elsewhere. No code in them is run."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from oodcast.models.formats import EXPORT, NPZ_WAY, format_of, unreadable

type State = dict[str, Tensor]
SETTINGS = ("args", "hyper_parameters", "hparams", "config")
DEEPEST = 3


@dataclass(frozen=True)
class Checkpoint:
    entries: dict[str, State]
    """Each dictionary of tensors, by its dotted place in the file."""
    settings: dict[str, Any]
    """The other values at the top, and the training script's arguments."""


class _Inert:
    """Stands in for any class or function that a file names. It keeps an object's state, and does nothing."""

    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertDict:
    """Stands in for a subclass of dict, whose items torch sets only on a dictionary."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict(*[each for each in arguments[:1] if isinstance(each, dict)])


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":
        return load_file(path)
    if start.startswith(b"PK") and not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is cut short: save or copy it again")
    if not start.startswith((b"PK", b"\x80")):
        raise ValueError(f"{path} is neither a checkpoint of torch's nor safetensors. {NPZ_WAY}")
    try:
        named = get_unsafe_globals_in_checkpoint(path) if start.startswith(b"PK") else ["argparse.Namespace"]
        # torch keeps one name for each allowed class, so each name gets a class of its own.
        kinds = {name: _InertDict if name.lower().endswith("dict") else _Inert for name in named}
        with safe_globals([(type("StandIn", (kind,), {}), name) for name, kind in kinds.items()]):
            return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path} holds more than weights, and loading it could run code: save a state dict") from error


def _contents(value: Any) -> dict[Any, Any]:
    """Of a dictionary, or of an object such as a namespace."""
    value = value.state if isinstance(value, _Inert) else value
    return value if isinstance(value, dict) else {}


def _module_state(module: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """The state dict of a module that was pickled whole."""
    transient = module.get("_non_persistent_buffers_set", ())
    for name, value in (module["_parameters"] | module["_buffers"]).items():
        if isinstance(value, Tensor) and name not in transient:
            yield name, value.detach()
    for name, child in module["_modules"].items():
        if child is not None:
            yield from ((f"{name}.{key}", value) for key, value in _module_state(_contents(child)))


def _entries(value: Any, place: tuple[str, ...]) -> Iterator[tuple[str, State]]:
    contents = _contents(value)
    if contents.keys() >= {"_parameters", "_buffers", "_modules"}:
        yield ".".join(place), dict(_module_state(contents))
        return
    named = {key: each for key, each in contents.items() if isinstance(key, str)}
    if tensors := {key: each for key, each in named.items() if isinstance(each, Tensor)}:
        yield ".".join(place), tensors
    if len(place) < DEEPEST:
        for key, each in named.items():
            yield from _entries(each, (*place, key))


def read_checkpoint(path: Path) -> Checkpoint:
    """Safetensors, or whatever `torch.save` wrote: a state dict, a training script's checkpoint or a whole module."""
    if (kind := format_of(path)) == EXPORT:
        raise ValueError(f"{path.name} is a program of torch.export, and not just weights: give it as the model")
    if kind:
        raise unreadable(path, kind)
    content = _load(path)
    if not (entries := dict(_entries(content, ()))):
        raise ValueError(f"{path} holds no state dict, and rebuilding its other objects could run code")
    top = _contents(content)
    places = [*(_contents(top.get(key)) for key in SETTINGS), top]
    return Checkpoint(entries, {key: each for place in places for key, each in place.items() if _is_plain(each)})


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return bool(value) and all(isinstance(each, str | int | float) for each in parts)
    return isinstance(value, str | int | float) and value != ""
