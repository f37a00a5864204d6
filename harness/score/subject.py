"""A trained model as estimators meet it: its outputs on each set, and the `Net` protocol."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import torch
from torch import Tensor, nn

from oodcast.datasets import Images
from oodcast.datasets.imageset import rows_of
from oodcast.estimators import Outputs
from oodcast.harness.code import digest
from oodcast.harness.errors import Unavailable
from oodcast.harness.plan.model import Trial
from oodcast.harness.plan.schema import TrainConfig
from oodcast.harness.score.forward import forward
from oodcast.harness.store import tensors
from oodcast.harness.store.files import Damaged
from oodcast.harness.train.context import Context
from oodcast.harness.train.nets import initial_model
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


def load_trained(context: Context, trial: Trial) -> Classifier:
    folder = context.run.trial(trial)
    if not folder.weights.exists():
        raise Unavailable(
            "this work needs the trial's weights, which store.weights=false or `oodcast clean` removed; "
            "delete the trial's folder to train it again"
        )
    # What it started from may be on another machine, and plays no part now.
    setup = context.plan.setups[trial.setup]
    blank = replace(setup, model=replace(setup.model, pretrained=False, checkpoint=None), checkpoint_digest="")
    model = initial_model(blank, context.plan.suite(trial), trial.seed, context.ranks.device)
    model.net.load_state_dict(tensors.load(folder.weights))
    return model


def model_outputs(
    model: Callable[[], Classifier], images: Callable[[], Images], logits: Tensor | None, features: bool, ranks: Ranks
) -> Outputs:
    """Run the model only if the logits are not known or the features are wanted.

    Features that nobody declared are still there for the asking, by a pass on the asking rank alone.
    """
    images = cache(images)
    if logits is None or features:
        found, fresh = forward(model(), images(), ranks, features=True)
        return Outputs(fresh if logits is None else logits, found, images)
    return Outputs(logits, lambda: forward(model(), images(), ranks.alone(), features=True)[0], images)


class Subject:
    """The `Net` of a trial. With a `mask`, it knows those classes alone, numbered from 0."""

    def __init__(
        self, context: Context, trial: Trial, trained: Callable[[], Classifier], mask: list[int] | None
    ) -> None:
        self._context, self._trial, self._trained, self._mask = context, trial, trained, mask
        self._classes = torch.tensor(mask or range(len(context.plan.suite(trial).classes)))
        self.seed, self.device, self.has_training_data = trial.seed, context.ranks.device, True

    def shared(self, key: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """In the run's cache. Jobs that meet a key at the same time each make it, and write the same."""
        file = self._context.run.cache(self._context.plan.store) / f"shared-{digest(key)}.pt"
        with suppress(FileNotFoundError, Damaged):
            return dict(tensors.load(file))
        made = make()
        with suppress(OSError):  # The cache may be someone else's.
            tensors.save(file, made)
        return made

    def trained(self) -> Classifier:
        return self._trained().restricted(self._mask)

    def copy(self) -> nn.Module:
        return copy.deepcopy(self.trained()).eval()

    def training_data(self, count: int) -> tuple[Tensor, Tensor]:
        images, labels = self._training(count)
        return images[:].cpu(), labels

    def training_outputs(self, count: int) -> Outputs:
        return self.run(self._training(count)[0])

    def _training(self, count: int) -> tuple[Images, Tensor]:
        train = self._context.plan.suite(self._trial).train
        labels = self._context.labels(train)
        rows = torch.isin(labels, self._classes).nonzero()[:count, 0]  # The rows are in a random order.
        return rows_of(self._context.images(train), rows), torch.searchsorted(self._classes, labels[rows])

    def run(self, images: Images) -> Outputs:
        return model_outputs(self.trained, lambda: images, None, True, self._context.ranks.alone())

    def fine_tune(self, images: Tensor, labels: Tensor, *, steps: int, lr: float, batch_size: int) -> nn.Module:
        frozen = self._context.plan.recipe(self._trial).freeze_backbone
        recipe = TrainConfig(
            steps=steps, lr=lr, batch_size=batch_size, momentum=0.9, weight_decay=0, freeze_backbone=frozen
        )
        model = copy.deepcopy(self._initial)
        trainer = Trainer(model, images, self._classes[labels], recipe, self.seed, self._context.ranks.alone())
        with torch.enable_grad():
            while not trainer.finished:
                trainer.advance()
        return trainer.release().restricted(self._mask).eval()

    @cached_property
    def _initial(self) -> Classifier:
        return self._context.initial_model(self._trial)
