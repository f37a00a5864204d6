"""Telling logits from what is often given in their place."""

from torch import Tensor

from oodcast.harness.errors import BadInput

FEWEST_VALUES = 20
"""Fewer logits than this can lie between 0 and 1 by chance."""


def check_logits(name: str, logits: Tensor, *, saved: bool = False) -> None:
    """`saved` says that they come from arrays, and not from a net."""
    if not logits.sum().isfinite() and not logits.isfinite().all():  # The sum is much the quicker test.
        raise BadInput(f"{name}: row {int((~logits.isfinite()).any(1).nonzero()[0])} of the logits has NaN or infinity")
    if logits.shape[1] == 2 and logits[:, 0].equal(-logits[:, 1]):
        logits = 2 * logits[:, 1:]  # This is the one number that the net gave.
    if kind := _probabilities_in(logits, saved):
        remedy = (
            "save the logits, or name the array probabilities if it holds a softmax" if saved else "return the logits"
        )
        raise BadInput(f"{name}: these are {kind}, not logits; {remedy}")


def _probabilities_in(values: Tensor, saved: bool) -> str:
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
    # Only a net that ends in a ReLU has such logits, and subtracting a constant from them changes no probability.
    if saved and values.numel() >= FEWEST_VALUES and 50 < most <= 255:
        return "probabilities or sigmoid scores in percent or 8 bits, as none is negative"
    return ""
