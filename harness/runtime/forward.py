"""Forward passes in eval mode, and what labels make of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from oodcast.datasets import Images
from oodcast.datasets.stream import prefetch
from oodcast.estimators.progress import tracked
from oodcast.harness.runtime.devices import numerics, upload
from oodcast.harness.runtime.ranks import Ranks
from oodcast.models import Classifier


class Metrics(NamedTuple):
    loss: float
    accuracy: float
    balanced_accuracy: float


UNKNOWN = Metrics(math.nan, math.nan, math.nan)


@torch.no_grad()
def forward(
    model: Classifier, images: Images, ranks: Ranks, *, features: bool, description: str = ""
) -> tuple[Tensor, Tensor]:
    """Features (of no columns unless asked for) and logits, on the CPU.

    Ranks share out whole batches, so the result is the same for any number of them. With a `description`, a
    terminal shows the progress.
    """
    model.eval()
    scale = 1 if ranks.device.type == "cpu" else 4
    batch = min(256 * scale, max(32, 2**20 * scale**2 // math.prod(images.shape[1:])))
    span = batch * math.ceil(len(images) / batch / ranks.size)

    def outputs(start: int, last: int) -> tuple[Tensor, Tensor]:
        pixels = upload(images[start : start + batch], ranks.device)
        prefetch(images, slice(start + batch, min(start + 2 * batch, last)))
        found, logits = model.outputs(pixels)
        return found if features else found[:, :0], logits

    def run(first: int) -> list[Tensor]:
        # The outputs are filled in place. Small results kept between large batches would fragment the heap,
        # which would then grow with the set.
        last, whole = min(first + span, len(images)), list[Tensor]()
        for start in tracked(range(first, last, batch), description):
            with numerics(fast=False):
                parts = outputs(start, last)
            whole = whole or [torch.empty(last - first, part.shape[1], dtype=torch.float32) for part in parts]
            for output, part in zip(whole, parts, strict=True):
                output[start - first : start - first + batch] = part
        return whole

    shares = ranks.map(run, range(0, len(images), span))
    return torch.cat([share[0] for share in shares]), torch.cat([share[1] for share in shares])


def metrics(logits: Tensor, labels: Tensor) -> Metrics:
    """Balanced accuracy is the mean recall of the classes that occur.

    A label beyond the logits is a class that the net does not know. It is an error, and the loss leaves it out.
    """
    if not logits.isfinite().all():
        return UNKNOWN
    correct = (logits.argmax(1) == labels).double()
    recall = labels.bincount(correct) / labels.bincount()
    known = labels < logits.shape[1]
    loss = cross_entropy(logits[known].double(), labels[known])
    return Metrics(loss.item(), correct.mean().item(), recall.nanmean().item())
