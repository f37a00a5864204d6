"""Weights that were trained elsewhere. Loading them runs no code."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

WRAPPERS = ("state_dict", "model_state_dict", "model")
PREFIXES = ("module.", "_orig_mod.", "model.")


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a state dict as plain torch, DDP, timm or Lightning save it."""
    try:
        state: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path} holds more than weights, and loading it could run code: save a state dict") from error
    if isinstance(state, dict):
        state = next((state[key] for key in WRAPPERS if isinstance(state.get(key), dict)), state)
    if not isinstance(state, dict) or not state or not all(isinstance(value, Tensor) for value in state.values()):
        raise ValueError(f"{path} is not a state dict")
    return dict(state)


def matched(net: nn.Module, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """The state under the net's own names, without the prefixes that wrappers add."""
    own = net.state_dict().keys()
    while state.keys() != own and (prefix := next((p for p in PREFIXES if all(k.startswith(p) for k in state)), "")):
        state = {key.removeprefix(prefix): value for key, value in state.items()}
    if odd := sorted(key for key in own ^ state.keys() if not key.endswith("num_batches_tracked")):
        raise ValueError(f"the checkpoint is of another net: {len(odd)} of the names differ, such as {odd[0]}")
    return state


def load_checkpoint(net: nn.Module, state: dict[str, Tensor]) -> None:
    state = matched(net, state)
    for name, value in net.state_dict().items():
        if state.get(name, value).shape != value.shape:
            raise ValueError(
                f"{name} is {tuple(state[name].shape)} in the checkpoint, and {tuple(value.shape)} in the net"
            )
    net.load_state_dict(state, strict=False)
