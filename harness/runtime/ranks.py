"""The processes that work on one trial together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.functional import batch_norm
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class Ranks:
    """This process's place in its group. With a `size` of 1, nothing here touches torch.distributed."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def alone(self) -> Ranks:
        return replace(self, rank=0, size=1)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def any(self, *flags: bool) -> list[bool]:
        """For each flag, whether any rank has raised it."""
        if self.size == 1:
            return list(flags)
        return self.sum(torch.tensor(flags, dtype=torch.int32, device=self.device)).bool().tolist()

    def gather[Result](self, value: Result) -> list[Result]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def on_rank_zero[Result](self, action: Callable[[], Result]) -> Result:
        """Rank 0 acts, and all get its answer. Nodes may see a shared file system at different moments."""
        answer: Result = self.gather(action() if self.leads else None)[0]  # type: ignore[assignment]
        return answer

    def rounds(self, pieces: range) -> list[range]:
        """Groups of the pieces that give each rank one."""
        return [pieces[first : first + self.size] for first in range(0, len(pieces), self.size)]

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Each item is worked by exactly one rank, with no padding. All ranks get all results, in order."""
        shares = self.gather([function(item) for item in items[self.rank :: self.size]])
        return [shares[index % self.size][index // self.size] for index in range(len(items))]


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone())
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradient.contiguous())


class GlobalBatchNorm(TorchFunctionMode):
    """While active, every batch norm in training mode uses the statistics of the whole, global batch.

    torch's SyncBatchNorm refuses CPU tensors and has to replace modules. This works on any device, and on
    any module that calls `torch.nn.functional.batch_norm`, with shards of any size.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is batch_norm and kwargs["training"]:
            return _global_batch_norm(*args, **kwargs)
        return func(*args, **kwargs)


def _global_batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    axes, shape = [0, *range(2, x.ndim)], [-1] + [1] * (x.ndim - 2)
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    # The ranks' moments are joined in float64, where the difference of squares below loses nothing.
    local_var, local_mean = (part.double() for part in torch.var_mean(wide, axes, correction=0))
    moments = torch.stack([torch.ones_like(local_mean), local_mean, local_var + local_mean.square()])
    count, total, squares = _Sum.apply(moments * (x.numel() // x.shape[1]))
    mean = total / count
    var = squares / count - mean.square()
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean.dtype), momentum)
            running_var.lerp_((var * count / (count - 1)).to(running_var.dtype), momentum)
    scale = (var + eps).rsqrt().to(wide.dtype) * (1 if weight is None else weight)
    result: Tensor = (wide - mean.to(wide.dtype).view(shape)) * scale.view(shape)
    return (result if bias is None else result + bias.view(shape)).to(x.dtype)
