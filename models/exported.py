"""Programs of `torch.export` as nets."""

import os
import zipfile
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import torch
from torch import Tensor, nn


class Exported(nn.Module):
    """It takes batches of exactly `batch_size` images."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        with zipfile.ZipFile(path) as archive:
            if any("opaque_obj" in name or "custom_obj" in name for name in archive.namelist()):
                raise ValueError(f"{path} holds pickled objects, and loading them could run code")
        # torch would otherwise unpickle whatever it cannot read as plain tensors.
        with patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1"), path.open("rb") as file:
            program = torch.export.load(file)
        inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
        if len(inputs) != 1 or inputs[0].meta["val"].ndim != 4:
            raise ValueError("it must take one batch of images, n x channels x height x width")
        if any(map(_is_in_training_mode, program.graph.nodes)):
            raise ValueError("it was exported in training mode: call eval() on the net, and export it again")
        self.shape = [length if isinstance(length, int) else None for length in inputs[0].meta["val"].shape]
        """None stands for a length that may vary."""
        if (length := self.shape[0]) is None:
            bounds = program.range_constraints[inputs[0].meta["val"].shape[0].node.expr]
            length = int(min(bounds.upper, max(bounds.lower, 32)))
        self.batch_size: int = length
        self.program = program.module()

    def train(self, mode: bool = True) -> Self:
        """The program's mode was fixed when it was exported, and it refuses this call."""
        self.training = mode
        return self

    def forward(self, inputs: Tensor) -> Any:
        return self.program(inputs)


def _is_in_training_mode(node: torch.fx.Node) -> bool:
    name = str(node.target)
    return (name.startswith("aten.dropout") and bool(node.args[1] and node.args[2])) or (
        name.startswith("aten.batch_norm") and bool(node.args[5]) and node.args[3] is not None
    )
