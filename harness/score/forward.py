"""Forward passes in eval mode, and what labels make of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from oodcast.datasets import Images
from oodcast.datasets.stream import prefetch
from oodcast.harness.train.ranks import Ranks
from oodcast.models import Classifier


class Metrics(NamedTuple):
    loss: float
    accuracy: float
    balanced_accuracy: float


UNKNOWN = Metrics(math.nan, math.nan, math.nan)


@torch.no_grad()
def forward(model: Classifier, images: Images, ranks: Ranks, *, features: bool) -> tuple[Tensor, Tensor]:
    """Features (of no columns unless asked for) and logits, on the CPU.

    Ranks share out whole batches, so the result is the same for any number of them.
    """
    model.eval()
    batch = min(256, max(32, 2**20 // math.prod(images.shape[1:])))

    def run(start: int) -> tuple[Tensor, Tensor]:
        pixels = images[start : start + batch].to(ranks.device)
        prefetch(images, slice(start + ranks.size * batch, start + (ranks.size + 1) * batch))
        found, logits = model.outputs(pixels)
        return (found if features else found[:, :0].clone()).cpu(), logits.cpu()

    parts = ranks.map(run, range(0, len(images), batch))
    return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])


def metrics(logits: Tensor, labels: Tensor) -> Metrics:
    """Balanced accuracy is the mean recall of the classes that occur."""
    if not logits.isfinite().all():
        return UNKNOWN
    correct = (logits.argmax(1) == labels).double()
    recall = labels.bincount(correct) / labels.bincount()
    return Metrics(cross_entropy(logits.double(), labels).item(), correct.mean().item(), recall.nanmean().item())
