"""Telling logits from what is often given in their place."""

from torch import Tensor

from oodcast.harness.errors import BadInput

FEWEST_VALUES = 20
"""Fewer logits than this can lie between 0 and 1 by chance."""


def check_logits(name: str, logits: Tensor, remedy: str = "return the logits") -> None:
    if not logits.isfinite().all():
        raise BadInput(f"{name}: row {int((~logits.isfinite()).any(1).nonzero()[0])} of the logits has NaN or infinity")
    if kind := _probabilities_in(logits):
        raise BadInput(f"{name}: these are {kind}, not logits; {remedy}")


def _probabilities_in(values: Tensor) -> str:
    if values.min() < 0:
        return ""
    sums, most = values.double().sum(1), float(values.max())
    if values.shape[1] > 1:
        for total, kind in ((1, "probabilities"), (100, "probabilities in percent"), (255, "8-bit probabilities")):
            # Rounding many small probabilities to 0 can lose much of a row's sum, but never adds much.
            if sums.max() < 1.1 * total and (sums > 0.95 * total).double().mean() >= 0.5:
                return kind
    if values.numel() >= FEWEST_VALUES and most <= 1:
        return "probabilities or sigmoid scores, all from 0 to 1"
    if values.numel() >= FEWEST_VALUES and most <= 100 and (values.amax(1) > 90).double().mean() > 0.2:
        return "probabilities or sigmoid scores in percent"
    return ""
