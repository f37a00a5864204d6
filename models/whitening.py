"""Group whitening, by Newton's iteration."""

from typing import Any

import torch
from torch import Tensor, nn


class GroupWhitening(nn.Module):
    """Decorrelate blocks of consecutive channels from one another, in each sample alone.

    A sample becomes a matrix X of `groups` centred rows of m values. With S = X X^T / m + eps I and
    N = S / tr S, the iteration P <- (3 P - P^3 N) / 2 from P = I approaches N^(-1/2), and the output is
    P X / sqrt(tr S). Five steps whiten only partly, so the group count also sets the output's scale.
    There are no parameters and no running statistics. The state dict has the group count, since weights that meet
    another count give wrong logits without an error.
    """

    def __init__(self, channels: int, groups: int = 16, steps: int = 5, eps: float = 1e-5) -> None:
        super().__init__()
        if groups < 1 or channels % groups:
            raise ValueError(f"the number of groups ({groups}) must divide the width ({channels})")
        self.groups = groups
        self.steps = steps
        self.eps = eps

    def forward(self, z: Tensor) -> Tensor:
        # The iteration is unstable in half precision.
        with torch.autocast(z.device.type, enabled=False):
            rows = z.reshape(len(z), self.groups, -1).to(torch.promote_types(z.dtype, torch.float32))
            rows = rows - rows.mean(2, keepdim=True)
            identity = torch.eye(self.groups, dtype=rows.dtype, device=z.device)
            covariance = torch.baddbmm(identity, rows, rows.mT, beta=self.eps, alpha=1 / rows.shape[2])
            trace = covariance.diagonal(dim1=1, dim2=2).sum(1).view(-1, 1, 1)
            normalised = covariance / trace
            root = torch.add(1.5 * identity, normalised, alpha=-0.5)  # the first step, from P = I
            for _ in range(self.steps - 1):
                root = torch.baddbmm(root, root.bmm(root), root.bmm(normalised), beta=1.5, alpha=-0.5)
            return (root.bmm(rows) * trace.rsqrt()).reshape(z.shape).to(z.dtype)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}groups"] = torch.tensor(self.groups)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any) -> None:
        """Weights of format 1 lack the count, and take the one that the net was made with."""
        self.groups = int(state_dict.get(f"{prefix}groups", self.groups))

    def extra_repr(self) -> str:
        return f"groups={self.groups}, steps={self.steps}"
