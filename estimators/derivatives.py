"""Gradient and Hessian norms of the entropy in the last layer, in closed form.

The score of "Leveraging Gradient Information for Out-of-Domain Performance Estimations". That paper does not
say which norm it takes or whether the bias counts. By default we take the Frobenius norm over weight and bias.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from oodcast.estimators.base import Outputs, Score

BLOCK = 128  # rows of the n x n pair sum that are held at once
READINGS = ("frobenius", "diagonal", "weight", "batches")
"""The whole Hessian; its diagonal; the weight without the bias; and the sum of the norms of batches."""
BATCH = 128


def derivative_norms(
    features: Tensor, logits: Tensor, *, diagonal: bool = False, bias: bool = True
) -> tuple[float, float]:
    """The Frobenius norms of the gradient and Hessian of the mean entropy, in the last layer's weight and bias.

    Let f be a row of `features` (n x d) with a 1 appended, p the softmax of a row of `logits` (n x C) and h its
    entropy. In the logits, the gradient is g = -p (log p + h) and the Hessian is
    A = diag(g - p) + p v^T + v p^T with v = p / 2 - g. Then G = mean(g f^T) and H = mean(A kron f f^T), so

        |H|^2 = mean over all pairs i, j of <A_i, A_j> (f_i . f_j)^2,

    and H is never formed. The result is exact, and no Gauss-Newton approximation. With `diagonal`, the second
    norm is that of H's diagonal alone. Without `bias`, no 1 is appended.

    >>> grad, hess = derivative_norms(torch.zeros(1, 3), torch.zeros(1, 2))
    >>> round(grad, 6), round(hess, 6)
    (0.0, 0.5)
    """
    if features.ndim != 2 or logits.ndim != 2 or len(features) != len(logits) or not len(logits):
        raise ValueError(
            f"expected n x d features and n x C logits, got {tuple(features.shape)} and {tuple(logits.shape)}"
        )
    f = pad(features.detach().to(torch.promote_types(features.dtype, torch.float32)), (0, int(bias)), value=1.0)
    g, q, top = _logit_terms(logits.detach().double())
    gradient = (g.T @ f.double()).norm().item()
    if diagonal:
        # A's diagonal is g - p + 2 p v, which is g + p (p - 1 - 2 g). For the predicted class, p - 1 is q itself.
        own = one_hot(top, q.shape[1])
        curvatures = g + (q + own) * (q + (own - 1) - 2 * g)
        return gradient / len(f), (curvatures.T @ f.double().square()).norm().item() / len(f)
    return gradient / len(f), _hessian_sum(f, g - q, q, top) / len(f)


def _logit_terms(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """g, q = p - e and the predicted class, where e is that class as a one-hot vector."""
    top = logits.argmax(1, keepdim=True)
    # The floor changes no probability that matters, and keeps masked (-inf) classes finite.
    shifted = (logits - logits.gather(1, top)).clamp_min(-300)
    log_p = shifted - shifted.exp().scatter(1, top, 0.0).sum(1, keepdim=True).log1p()
    p = log_p.exp()
    g = -p * (log_p - (p * log_p).sum(1, keepdim=True))
    return g, p.scatter(1, top, log_p.gather(1, top).expm1()), top.squeeze(1)


def _hessian_sum(f: Tensor, u: Tensor, q: Tensor, top: Tensor) -> float:
    """The norm of the sum of A kron f f^T.

    For a confident sample, the terms of A are of order 1 and cancel to nearly nothing, which would leave
    rounding noise. Putting p = e + q cancels them on paper: with u = g - q and s = -u - q / 2, all small,
    A = diag(u) - (e u^T + u e^T) + (q s^T + s q^T). Pairs (i, j) and (j, i) have one weight, so each
    product of two different parts of A is taken once and doubled.
    """
    s = -u - q / 2
    own = top[:, None]
    diagonal = (q * s).scatter_add(1, own, -u.gather(1, own))
    total = u.new_zeros(())
    for start in range(0, len(f), BLOCK):
        i = slice(start, start + BLOCK)
        uu, uq, qu, qq = u[i] @ u.T, u[i] @ q.T, q[i] @ u.T, q[i] @ q.T
        us, qs, sq = -uu - uq / 2, -qu - qq / 2, -uq - qq / 2
        ss = -us - qs / 2
        pairs = torch.addmm(uu, u[i], diagonal.T, alpha=4)
        pairs.addcmul_(uu, own[i] == top, value=2).addcmul_(u.T[top[i]], u[i][:, top], value=2)
        pairs.addcmul_(q.T[top[i]], us, value=-4).addcmul_(s.T[top[i]], uq, value=-4)
        pairs.addcmul_(qq, ss, value=2).addcmul_(qs, sq, value=2)
        total += pairs.mul_((f[i] @ f.T).double().square_()).sum()
    return total.clamp_min(0).sqrt().item()


class HessGrad(Score):
    """The gradient norm and the Hessian norm, as published. Both grow with the size of the features.

    `reading` is one of `READINGS`, which are the ways in which the paper's text can be taken.
    """

    name = "hess_grad"
    needs = ("features",)
    columns = ("gradient norm", "Hessian norm")

    def __init__(self, reading: str = "frobenius") -> None:
        if reading not in READINGS:
            raise ValueError(f"reading must be one of {', '.join(READINGS)}, not {reading!r}")
        self.reading = reading

    def score(self, subset: Outputs) -> tuple[float, float]:
        return self.norms(subset.features, subset.logits)

    def norms(self, features: Tensor, logits: Tensor) -> tuple[float, float]:
        if self.reading != "batches":
            return derivative_norms(
                features, logits, diagonal=self.reading == "diagonal", bias=self.reading != "weight"
            )
        count = math.ceil(len(logits) / BATCH)
        batches = zip(features.tensor_split(count), logits.tensor_split(count), strict=True)
        gradient, hessian = torch.tensor([derivative_norms(*batch) for batch in batches], dtype=torch.float64).sum(0)
        return gradient.item(), hessian.item()


class HessGradUnit(HessGrad):
    """The same norms with every feature vector scaled to length 1, and the logits unchanged. It is not the paper's."""

    name = "hess_grad_unit"

    def score(self, subset: Outputs) -> tuple[float, float]:
        return self.norms(normalize(subset.features), subset.logits)
