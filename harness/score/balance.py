"""What the shares of the predicted classes say against an estimate. They need no labels."""

import numpy as np
from torch import Tensor

from oodcast.estimators.regression import Array

FAR, BROKEN = 0.25, 0.15
FEWEST_IMAGES = 50


def predicted_shares(logits: Tensor) -> Array:
    return np.bincount(logits.argmax(1).numpy(), minlength=logits.shape[1]) / len(logits)


class BalanceShift:
    """The share of the target's predictions that would have to change class to match the source's."""

    def __init__(self, source: Tensor, target: Tensor) -> None:
        before, after, self.count = predicted_shares(source), predicted_shares(target), len(target)
        self.moved = float(np.abs(after - before).sum() / 2)
        rng = np.random.default_rng(0)
        draws = [rng.multinomial(count, before, 20) / count for count in (len(source), len(target))]
        by_luck = np.abs(draws[0] - draws[1]).sum(1) / 2
        self.is_far = self.moved > by_luck.max() and self.moved - by_luck.mean() > FAR * (1 - by_luck.mean())

    def doubt(self, *, assumes_balance: bool, has_interval: bool) -> str:
        moved = f"the shares of the predicted classes have moved by {100 * self.moved:.0f} points from the source's"
        if self.is_far:
            cause = "either the target has another class balance, or the model favours some classes there"
            return f"{moved}: {cause}" + (", and this estimator assumes the second" if assumes_balance else "")
        if self.count < FEWEST_IMAGES and not has_interval:
            return f"the target has too few images ({self.count})"
        if assumes_balance and self.moved > BROKEN:
            return f"it assumes the source's class balance, but {moved}"
        return ""
