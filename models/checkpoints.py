"""Reading checkpoints that were saved elsewhere. No code in them is run."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from oodcast.models.formats import EXPORT, NPZ_WAY, format_of, unreadable

type State = dict[str, Tensor]
SETTINGS = ("args", "hyper_parameters", "hparams", "config")
DEEPEST = 3
MOST_VALUES = 50_000
"""A larger array is not a setting."""
LAYER_SETTINGS = ("stride", "padding", "dilation")
type Layer = tuple[str, dict[str, Any]]
"""The name of its class, and its `LAYER_SETTINGS`."""


@dataclass(frozen=True)
class Checkpoint:
    entries: dict[str, State]
    """Each dictionary of tensors, by its dotted place in the file."""
    settings: dict[str, Any]
    """The other values at the top, and the training script's arguments."""
    hyper_parameters: dict[str, Any]
    """Lightning's record of the module's own arguments."""
    layers: dict[str, Layer]
    """Those of a module that was pickled whole, by their dotted names."""


class _Inert:
    """Stands in for any class or function that a file names. It keeps an object's state, and does nothing."""

    name = ""
    state: Any = None
    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _stand_in(name: str) -> type:
    """torch adds items only to a real dictionary or list. It keeps one name for a class, so each name gets its own."""

    def dictionary(_: type, *arguments: Any) -> Any:
        return OrderedDict(*[each for each in arguments[:1] if isinstance(each, dict)])

    if name.lower().endswith("dict") and not name.startswith("torch.nn."):
        return type("StandIn", (), {"__new__": dictionary})
    if name == "collections.deque":
        return type("StandIn", (), {"__new__": lambda *_: []})
    return type("StandIn", (_Inert,), {"name": name})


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
        with safe_globals([(_stand_in(name), name) for name in named]):
            return torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "Unsupported operand" in str(error) or not start.startswith(b"PK"):
            cause = (
                "is a pickle of a kind that torch cannot read safely: save it with the defaults of today's torch.save"
            )
        else:
            cause = "holds more than weights, and loading it could run code: save a state dict"
        raise ValueError(f"{path} {cause}") from error


def _contents(value: Any) -> dict[Any, Any]:
    """Of a dictionary, or of an object such as a namespace."""
    value = value.state if isinstance(value, _Inert) else value
    if isinstance(value, list | tuple) and any(isinstance(each, dict | _Inert) for each in value[:10]):
        return {str(place): each for place, each in enumerate(value[:10])}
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


def _layers(value: Any, name: str = "") -> Iterator[tuple[str, Layer]]:
    contents = _contents(value)
    if isinstance(value, _Inert) and value.name.startswith("torch.nn.") and not contents.get("_modules"):
        yield name, (value.name.rpartition(".")[2], {key: contents[key] for key in LAYER_SETTINGS if key in contents})
    for key, child in contents.get("_modules", {}).items():
        yield from _layers(child, f"{name}.{key}".strip("."))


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
    return Checkpoint(
        entries,
        {key: each for place in places for key, each in _settings(place).items()},
        _settings(_contents(top.get("hyper_parameters"))),
        dict(layer for each in (content, *top.values()) for layer in _layers(each)),
    )


def _settings(contents: dict[Any, Any]) -> dict[str, Any]:
    plain = {key: _as_numbers(value) for key, value in contents.items()}
    return {key: value for key, value in plain.items() if _is_plain(value)}


def _as_numbers(value: Any) -> Any:
    """Small tensors and arrays become lists. An array is decoded from its bytes, since numpy did not rebuild it."""
    if isinstance(value, Tensor) and value.numel() <= MOST_VALUES:
        return value.flatten().tolist()
    if (
        isinstance(value, _Inert)
        and value.name.endswith("multiarray._reconstruct")
        and isinstance(value.state[4], bytes)
    ):
        kind = np.dtype(value.state[2].arguments[0])
        if kind.kind in "fiuU" and 0 < len(value.state[4]) <= MOST_VALUES * kind.itemsize:
            return np.frombuffer(value.state[4], kind).tolist()
    return value


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return bool(value) and all(isinstance(each, str | int | float) for each in parts)
    return isinstance(value, str | int | float) and value != ""
