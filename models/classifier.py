"""One view of any net: pixels in, penultimate features and logits out."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oodcast.models.outputs import run_net

LEAST_POSITIONS = 256


class Classifier(nn.Module):
    """A net with its input normalisation. It takes pixel values from 0 to 255.

    `mean` and `std` are per channel, on a scale of 0 to 1. With `channels_last`, convolutions get that layout
    where it is faster. A net that calls `view` on its feature maps cannot take it.
    """

    gain: Tensor
    offset: Tensor
    trains_channels_last = False

    def __init__(
        self,
        net: nn.Module,
        mean: Sequence[float],
        std: Sequence[float],
        channels_last: bool = False,
        classes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.net = net
        self.classes = list(classes)
        """The names, in the order of the logits, if they are known."""
        self.columns: list[int] | slice = slice(None)
        self.channels_last = channels_last and any(isinstance(layer, nn.Conv2d) for layer in net.modules())
        centre, spread = torch.tensor(mean).view(-1, 1, 1), torch.tensor(std).view(-1, 1, 1)
        self.register_buffer("gain", 1 / (255 * spread), persistent=False)
        self.register_buffer("offset", -centre / spread, persistent=False)

    def restricted(self, classes: list[int] | None) -> Classifier:
        """The same net, giving the logits of some classes alone."""
        view = copy.copy(self)
        view.columns = classes or slice(None)
        return view

    def private_copy(self) -> Classifier:
        """Pruning and weight norm leave computed tensors on a module, which `deepcopy` would refuse."""
        held = (value for module in self.modules() for value in vars(module).values())
        computed = {id(each): each.detach().clone() for each in held if isinstance(each, Tensor) and not each.is_leaf}
        return copy.deepcopy(self, computed)

    def lay_out_for_training(self, batch: int, shape: Sequence[int]) -> None:
        """Channels-last pays in training only if no feature map is small beside its layer's weights."""
        if not self.channels_last:
            return
        positions: list[int] = []
        convolutions = [layer for layer in self.net.modules() if isinstance(layer, nn.Conv2d)]
        hooks = [
            layer.register_forward_hook(lambda _, __, maps: positions.append(batch * maps[0, 0].numel()))
            for layer in convolutions
        ]
        with torch.no_grad():
            self.eval()(self.gain.new_zeros(1, *shape))
        for hook in hooks:
            hook.remove()
        self.trains_channels_last = min(positions, default=0) >= LEAST_POSITIONS
        for layer in convolutions if self.trains_channels_last else []:
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)

    def normalise(self, images: Tensor) -> Tensor:
        inputs = images.to(self.gain.device).to(self.gain.dtype, copy=True).mul_(self.gain).add_(self.offset)
        last = self.trains_channels_last if self.training else self.channels_last
        return inputs.contiguous(memory_format=torch.channels_last if last else torch.contiguous_format)

    def forward(self, images: Tensor) -> Tensor:
        """The logits are on the device of the images, wherever the net is."""
        return self.outputs(images)[1].to(images.device)

    def heads(self) -> list[nn.Module]:
        """The last layer: timm's classifier (a pair in distilled nets), or else the last `nn.Linear`."""
        net: Any = self.net
        if hasattr(net, "get_classifier"):
            head = net.get_classifier()
            return list(head) if isinstance(head, tuple) else [head]
        linear: list[nn.Module] = [layer for layer in net.modules() if isinstance(layer, nn.Linear)]
        if not linear:
            raise ValueError(f"{type(net).__name__} has no nn.Linear layer to take as its head")
        return linear[-1:]

    def outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The features (n x d) that the last layer reads, and the logits (n x classes), from one pass."""
        features, logits, *_ = run_net(self.net, self.normalise(images), len(self.classes))
        return features, logits[:, self.columns]
