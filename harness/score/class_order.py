"""Which logit stands for which class. Weights carry no names, but the source's labels show the order."""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from oodcast.datasets.imageset import class_key
from oodcast.models.publishers import imagenet_names


def balanced_accuracy(predictions: Tensor, labels: Tensor) -> float:
    return (labels.bincount((predictions == labels).double()) / labels.bincount()).nanmean().item()


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", class_key(name))


def named_order(names: Sequence[str], classes: Sequence[str]) -> list[str] | None:
    """A model's names, spelt as the source's `classes` are. None unless each of those is among them."""
    places = {_loose(name): place for place, name in reversed(list(enumerate(names)))}
    places |= {name: place for place, name in reversed(list(enumerate(names)))}
    found = [places.get(name, places.get(_loose(name))) for name in classes]
    if None in found or len(set(found)) < len(found):
        return None
    spelt = dict(zip(found, classes, strict=True))
    order: dict[str, None] = {}
    for place, name in enumerate(names):
        name = spelt.get(place, name)
        # ImageNet has two classes named crane.
        order[f"{name} ({place})" if place not in spelt and (name in order or name in classes) else name] = None
    return list(order)


def usual_orders(classes: Sequence[str], count: int, likely: Sequence[str] | None) -> list[list[str]]:
    """The orders that tools commonly give to `count` logits. Names that the model's files give settle it."""
    if likely and len(likely) == count and (order := named_order(likely, classes)):
        return [order]
    lists = [[str(number) for number in range(count)]]
    if count == 1000 and not all(name.isdecimal() for name in classes):  # ImageNet's names take seconds to load.
        lists += imagenet_names()
    orders = [order for names in lists if (order := named_order(names, classes))]
    if len(classes) == count:
        # These are the orders of torchvision's ImageFolder, of timm, of file managers, and the source's own.
        orders += [sorted(classes), sorted(classes, key=_natural), sorted(classes, key=str.lower), list(classes)]
    return orders


def _natural(name: str) -> list[tuple[float, str]]:
    return [(int(part), "") if part.isdecimal() else (math.inf, part) for part in re.split(r"(\d+)", name.lower())]


def renumbered(labels: Tensor, classes: Sequence[str], order: Sequence[str]) -> Tensor:
    places = {name: place for place, name in enumerate(order)}
    return torch.tensor([places[name] for name in classes])[labels]


def best_order(orders: list[list[str]], classes: Sequence[str], labels: Tensor, predictions: Tensor) -> list[str]:
    """On a tie, the first."""
    return max(orders, key=lambda order: balanced_accuracy(predictions, renumbered(labels, classes, order)))
