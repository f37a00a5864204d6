"""The logits and penultimate features of any net, from one call of its own `forward`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from oodcast.models.exported import Exported

LOGIT_KEYS = ("logits", "logit", "out", "output", "outputs", "main")


class NetOutputs(NamedTuple):
    features: Tensor
    """What the last layer reads, n x d. It has no columns if the net runs no linear or convolutional layer."""
    logits: Tensor
    adapted: bool
    """Whether the net returned anything other than these logits."""
    choices: int
    """How many of the tensors that it returned could be the logits. The first was taken."""


class _Recorder(TorchFunctionMode):
    """Notes the inputs of layers and of the last softmax or sigmoid. Unlike hooks, it sees into exported programs."""

    def __init__(self) -> None:
        super().__init__()
        self.heads: dict[int, Tensor] = {}
        """By the width of its output, the input of the last layer that gave one vector an image."""
        self.last: Tensor | None = None
        self.squashed: tuple[str, Tensor, Tensor] | None = None
        """The name, the input and the output of the last softmax or sigmoid."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").partition(".")[0]
        if args and name in ("linear", "conv2d"):
            self.last = args[0]
            if result.ndim > 1 and result.shape[2:].numel() == 1:
                self.heads[result.shape[1]] = args[0]
        elif args and name in ("softmax", "sigmoid"):
            self.squashed = name, args[0], result
        return result


@contextmanager
def _head_inputs(net: Any) -> Iterator[list[Any]]:
    """What one of timm's own nets passes to its `forward_head`."""
    seen: list[Any] = []
    if not (type(net).__module__.startswith("timm.") and hasattr(net, "forward_head")) or "forward_head" in vars(net):
        yield seen
        return
    head = net.forward_head

    def noting(maps: Any, *arguments: Any, **options: Any) -> Any:
        seen.append(maps)
        return head(maps, *arguments, **options)

    net.forward_head = noting
    try:
        yield seen
    finally:
        del net.forward_head


def run_net(net: Any, inputs: Tensor, classes: int | None = None) -> NetOutputs:
    """The net may wrap its logits, end in a softmax or a sigmoid, or give one number for two classes."""
    if isinstance(net, Exported) and len(inputs) != net.batch_size:
        count = len(inputs)
        padded = inputs[torch.arange(count + -count % net.batch_size) % count]
        parts = [run_net(net, batch, classes) for batch in padded.split(net.batch_size)]
        features, logits = torch.cat([part.features for part in parts]), torch.cat([part.logits for part in parts])
        return NetOutputs(features[:count], logits[:count], True, parts[0].choices)
    weights = (each for each in net.parameters() if each.is_floating_point())
    if inputs.is_floating_point():
        inputs = inputs.to(next(weights, inputs).dtype)  # The net may be in half or double precision.
    with _head_inputs(net) as maps, _Recorder() as seen:
        returned = net(inputs)
    choices = _unwrapped(returned, len(inputs), classes, seen.heads)
    logits = _before_squashing(choices[0], seen)
    if maps and not net.training:
        features = net.forward_head(maps[-1], pre_logits=True).flatten(1)
    else:
        features = _pooled(seen.heads.get(logits.shape[1], seen.last), logits)
    logits = two_sided(logits)
    return NetOutputs(features, logits, logits is not returned, len(choices))


def _before_squashing(values: Tensor, seen: _Recorder) -> Tensor:
    if seen.squashed and seen.squashed[2].numel() == values.numel():
        name, before, after = seen.squashed
        if after.flatten().equal(values.flatten()):
            return before.reshape(values.shape)
        if name == "sigmoid" and values.min() >= 0 and values.max() <= 1:
            return values.float().logit(1e-7)  # The scores were clamped or averaged after the sigmoid.
    if values.shape[1] > 1 and values.min() >= 0 and ((values.sum(1) - 1).abs() < 1e-4).all():
        return values.clamp_min(torch.finfo(values.dtype).tiny).log()  # The softmax was written by hand.
    return values


def two_sided(logits: Tensor) -> Tensor:
    """One logit for two classes becomes two, whose softmax is its sigmoid."""
    return torch.cat([-logits, logits], 1) / 2 if logits.shape[1] == 1 else logits


def _pooled(inputs: Tensor | None, logits: Tensor) -> Tensor:
    if inputs is None or len(inputs) != len(logits):
        return logits[:, :0]
    return inputs.mean((2, 3)) if inputs.ndim == 4 else inputs.flatten(1)


def _unwrapped(returned: Any, count: int, classes: int | None, heads: dict[int, Tensor]) -> list[Tensor]:
    """The tensors that could be the logits: those with a column for each class, or else those that end a branch."""
    if isinstance(returned, Mapping):
        parts = [returned[key] for key in LOGIT_KEYS if key in returned][:1]
        parts = parts or [part for key, part in returned.items() if "aux" not in str(key)]
    elif hasattr(returned, "logits"):
        parts = [returned.logits]
    else:
        parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    tensors = [part for part in parts if isinstance(part, Tensor) and part.is_floating_point()]
    if count == 1:  # A net that calls `squeeze()` loses the batch's axis.
        tensors = [each.reshape(1, -1) if each.ndim < 2 else each for each in tensors]
    rows = [each for each in tensors if each.shape[:1] == (count,) and each.shape[2:].numel() == 1]
    rows = [each if each.ndim == 2 else each.reshape(count, -1) for each in rows]
    if not rows:
        given = ", ".join(str(tuple(part.shape)) if isinstance(part, Tensor) else type(part).__name__ for part in parts)
        raise ValueError(f"for {count} images it gives {given}, and not images x classes logits")
    for width in (2, 1) if classes == 2 else (classes,):
        if fitting := [each for each in rows if each.shape[1] == width]:
            return fitting
    ends = [each for each in rows if each.shape[1] in heads and not any(each is given for given in heads.values())]
    first = (ends or rows)[0]
    return [each for each in ends or rows if each.shape == first.shape]


def unwrapped_net(net: Any) -> nn.Module:
    """Without the wrappers of `torch.compile`, `DataParallel` and DDP."""
    if isinstance(net, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped_net(net.module)
    inner: nn.Module = unwrapped_net(net._orig_mod) if hasattr(net, "_orig_mod") else net
    return inner


def ambiguity(choices: int) -> list[str]:
    if choices < 2:
        return []
    return [f"the model returns {choices} tensors that could be its logits, and the first is taken"]
