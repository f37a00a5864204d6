"""Whether a model is being run correctly, as the labels of its source show."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from oodcast.datasets import ImageSet
from oodcast.harness.errors import BadInput
from oodcast.harness.runtime.brought import Brought, Spelling
from oodcast.harness.score.class_order import balanced_accuracy, best_order, named_order, renumbered, usual_orders
from oodcast.models import Classifier
from oodcast.models.publishers import IMAGENET

NEAR_CHANCE = 0.12
"""A model is near chance within this share of the way from chance to 1, or within three times chance."""
LARGE_GAIN = 0.05
SIZES = (16, 32, 64, 96, 112, 128)
NORMALISATIONS = (([0.0], [1.0]), ([0.5], [0.5]), (IMAGENET["mean"], IMAGENET["std"]))
FEW, MORE = 32, 160
"""Other preprocessing is tried on the first of these counts of images, and the best is confirmed on the second."""


@dataclass(frozen=True)
class SourceCheck:
    classes: list[str]
    """In the order of the logits."""
    labels: Tensor
    """Positions in `classes`."""
    predictions: Tensor
    doubts: tuple[str, ...] = ()
    """What speaks against the model, where that was not enough to refuse it."""

    @property
    def accuracy(self) -> float:
        return (self.predictions == self.labels).double().mean().item()

    @property
    def balanced_accuracy(self) -> float:
        return balanced_accuracy(self.predictions, self.labels)

    @property
    def chance(self) -> float:
        present = len(self.labels.unique())
        return 1 / (present if present > 1 else len(self.classes))

    @property
    def near_chance(self) -> bool:
        chance, counts = self.chance, self.labels.unique(return_counts=True)[1]
        noise = math.sqrt(chance * (1 - chance) * (1 / counts).sum().item()) / len(counts)
        return self.balanced_accuracy <= chance + max(min(NEAR_CHANCE * (1 - chance), 2 * chance), 1.3 * noise)


def check_source(
    orders: list[list[str]], classes: Sequence[str], labels: Tensor, predictions: Tensor, spell: Spelling
) -> SourceCheck:
    """Take the best of the `orders`, and refuse if yet another would be much better. `labels` index `classes`."""
    order = best_order(orders, classes, labels, predictions)
    check = SourceCheck(order, renumbered(labels, classes, order), predictions)
    if (moves := _better_labelling(check)) is None:
        return check
    better = [order[place] for place in np.argsort(moves)]
    gained = balanced_accuracy(predictions, torch.from_numpy(moves)[check.labels])
    finding = (
        f"the model's balanced accuracy on the source is {check.balanced_accuracy:.1%}, "
        f"and would be {gained:.1%} with its classes in another order"
    )
    if gained - check.balanced_accuracy < LARGE_GAIN:
        return SourceCheck(order, check.labels, predictions, (finding,))
    remedy = f"Give the order that it was trained with, as {spell('classes')}"
    if len(order) <= 50:
        remedy += f". The labels suggest: {shlex.join(better)}"
    cause = "Either the source is labelled otherwise, or no usual tool sorted the model's classes."
    raise BadInput(f"{finding}.\n{confusion_text(check)}\n{cause} {remedy}")


def _better_labelling(check: SourceCheck) -> np.ndarray | None:
    """The logit for each label, if that is right more often than luck allows. Each half is judged by the other's."""
    from scipy.optimize import linear_sum_assignment

    labels, predictions = check.labels.numpy(), check.predictions.numpy()
    used = np.union1d(labels, predictions)
    weights = 1 / np.bincount(labels)[labels]

    def fitted(rows: np.ndarray) -> np.ndarray:
        table = 1e-9 * np.eye(len(used))  # On a tie, a class keeps its place.
        np.add.at(table, tuple(np.searchsorted(used, each[rows]) for each in (labels, predictions)), weights[rows])
        moves = np.arange(len(check.classes))
        moves[used] = used[linear_sum_assignment(table, maximize=True)[1]]
        return moves

    by_class, changes = np.argsort(labels, kind="stable"), np.zeros(len(labels))
    for fit, judged in ((by_class[::2], by_class[1::2]), (by_class[1::2], by_class[::2])):
        right = fitted(fit)[labels[judged]] == predictions[judged]
        changes[judged] = weights[judged] * (right.astype(int) - (labels[judged] == predictions[judged]))
    return fitted(by_class) if changes.sum() > 3 * np.linalg.norm(changes) else None


def confusion_text(check: SourceCheck) -> str:
    """For the classes that fare worst, what the model calls their images."""
    lines, present = [], check.labels.unique().tolist()
    called = {label: check.predictions[check.labels == label] for label in present}
    for label in sorted(present, key=lambda label: (called[label] == label).double().mean().item())[:8]:
        places, counts = called[label].unique(return_counts=True)
        order = counts.argsort(descending=True, stable=True)[:3]
        shares = ", ".join(f"{check.classes[places[each]]} {counts[each] / len(called[label]):.0%}" for each in order)
        lines.append(f"  {check.classes[label]} ({len(called[label]):,} images) is called: {shares}")
    return "\n".join(["The confusion, for the classes that fare worst:", *lines])


def near_chance_text(check: SourceCheck) -> str:
    found = f"{check.balanced_accuracy:.1%}"
    return f"the model's balanced accuracy on the source is {found}, where chance gives {check.chance:.1%}"


def refuse_near_chance(check: SourceCheck, causes: Sequence[str], spell: Spelling) -> BadInput:
    lines = [
        f"{near_chance_text(check)}. It is probably not being run correctly.",
        confusion_text(check),
        "Likely causes:",
    ]
    causes = [
        *causes,
        "the source's labels are not the model's classes",
        f"it really is that weak: {spell('allow_weak')} goes on",
    ]
    return BadInput("\n".join([*lines, *(f"  - {cause}" for cause in causes)]))


def orders_of(brought: Brought, classes: Sequence[str], spell: Spelling) -> list[list[str]]:
    if brought.classes is None:
        if orders := usual_orders(classes, brought.outputs, brought.likely_classes):
            return orders
        raise BadInput(
            f"the source ({', '.join(classes[:6])}): "
            f"it has {len(classes)} classes, but the model has {brought.outputs}. "
            f"If it lacks some, give all the model's classes in order, as {spell('classes')}"
        )
    if len(brought.classes) != brought.outputs or len(set(brought.classes)) < brought.outputs:
        raise BadInput(f"{spell('classes')} must name each of the model's {brought.outputs} classes once")
    if order := named_order(brought.classes, classes):
        return [order]
    odd = [name for name in classes if not named_order(brought.classes, [name])] or classes
    raise BadInput(
        f"the source has classes that the model lacks: {', '.join(odd[:6])}. It has {', '.join(brought.classes[:12])}"
    )


def check_brought(
    brought: Brought, source: ImageSet, logits: Tensor, spell: Spelling, *, allow_weak: bool
) -> SourceCheck:
    """Refuse a model whose preprocessing or class order the source speaks against."""
    orders = orders_of(brought, source.classes, spell)
    check, given = check_source(orders, source.classes, source.labels, logits.argmax(1), spell), brought.input
    # A trial's preprocessing is certain, so one that is near chance is simply weak.
    refused = check.near_chance and not (allow_weak or brought.trial)
    better = _better_input(brought, source, check, spell) if refused or (brought.assumed and not allow_weak) else ""
    used = f"{given.size} x {given.size} pixels, the mean {given.mean} and the std {given.std}"
    options = f"{spell('size')}, {spell('mean')} and {spell('std')}"
    if refused:
        causes = [
            f"it was trained with other preprocessing than {used}: see {options}",
            f"its classes are in another order: see {spell('classes')}",
            f"these are not its trained weights ({brought.weights}): see {spell('checkpoint_entry')}",
        ]
        raise refuse_near_chance(check, [better, *causes] if better else causes, spell)
    if better:
        raise BadInput(
            f"these weights were probably not trained with the architecture's usual {used}: {better}. "
            f"Give the {options} that they were trained with"
        )
    return with_weakness(check)


def with_weakness(check: SourceCheck) -> SourceCheck:
    doubts = (*check.doubts, near_chance_text(check)) if check.near_chance else check.doubts
    return SourceCheck(check.classes, check.labels, check.predictions, doubts)


@torch.no_grad()
def _better_input(brought: Brought, source: ImageSet, check: SourceCheck, spell: Spelling) -> str:
    """A common size or normalisation with which the model is clearly more accurate, in words."""
    if check.accuracy > 0.9:
        return ""
    given, varied = brought.input, {"size", "mean"} if check.near_chance else brought.assumed
    sizes = [given.size, *(size for size in SIZES if size < given.size and "size" in varied)]
    others = [each for each in NORMALISATIONS if "mean" in varied and len(each[0]) in (1, given.channels)]
    choices = [(size, *each) for size in sizes for each in [(given.mean, given.std), *others]][1:]
    device, before = brought.model.gain.device, check.predictions == check.labels

    def right(choice: tuple[int, list[float], list[float]], rows: Tensor) -> Tensor:
        model = Classifier(brought.model.net, *choice[1:], classes=brought.model.classes).to(device)
        batches = (source.images[part].to(device).float() for part in rows.split(FEW))
        try:
            found = [model(interpolate(batch, choice[0], mode="bilinear", antialias=True)) for batch in batches]
        except Exception:  # A net of one fixed size can raise anything at another.
            return torch.zeros(len(rows), dtype=torch.bool)
        return torch.cat(found).argmax(1).cpu() == check.labels[rows]

    rows = torch.arange(min(len(source), FEW + MORE))
    first, rest = rows[:FEW], rows[FEW:] if len(rows) > 3 * FEW else rows
    counts = [int(right(choice, first).sum()) for choice in choices]
    if not counts or max(counts) <= before[first].sum():
        return ""
    size, mean, std = choice = choices[counts.index(max(counts))]
    changes = right(choice, rest).double() - before[rest].double()
    if changes.mean() < 2 * LARGE_GAIN or changes.sum() < 3 * changes.norm():
        return ""
    usual = before[rest].double().mean()
    return (
        f"at {size} x {size} pixels with the mean {mean} and the std {std}, "
        f"its accuracy on a sample of the source rises from {usual:.0%} to {usual + changes.mean():.0%}"
    )
