"""Training a frozen net's last layer on features that are computed once."""

import torch
from torch import Tensor, nn

from oodcast.datasets import Images
from oodcast.harness.runtime.devices import numerics
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.models import Classifier

MOST_BYTES = 2**32


def head_and_features(
    model: Classifier, images: Images, recipe: TrainConfig, ranks: Ranks
) -> tuple[Classifier, Tensor] | None:
    """The last layer as a net of its own, which shares the model's weights, and its inputs as images of one pixel.

    None unless that gives the same training in less time. All ranks must call this together.
    """
    repeats = recipe.steps_on(len(images)) * min(recipe.batch_size, len(images)) > len(images)
    if not (recipe.freeze_backbone and not recipe.varies_images and repeats):
        return None
    head, *others = model.heads()
    if others or not isinstance(head, nn.Linear) or 4 * len(images) * head.in_features > MOST_BYTES:
        return None
    features, logits = forward(model, images, ranks, features=True)
    if features.shape[1] != head.in_features or logits.shape[1] != head.out_features:
        return None
    if not _ends_in(model, head, images, features):
        return None
    alone = Classifier(nn.Sequential(nn.Flatten(), head), [0.0], [1 / 255], classes=model.classes)
    return alone.to(ranks.device), features[:, :, None, None].to(ranks.device)


@torch.no_grad()
def _ends_in(model: Classifier, head: nn.Linear, images: Images, features: Tensor) -> bool:
    """Whether the logits are the head's output on the features. A net may do more, such as scale or add to them.

    The head is given random weights for this, since one of zeros would hide that.
    """
    weight = head.weight.clone()
    head.weight.copy_(torch.randn(weight.shape, generator=torch.Generator().manual_seed(0)))
    with numerics(fast=False):
        whole, alone = model(images[:2]).to(weight), head(features[:2].to(weight))
    head.weight.copy_(weight)
    return bool((whole - alone).norm() <= 1e-3 * alone.norm())
