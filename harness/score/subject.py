"""A trained model as estimators meet it: its outputs on each set, and the `Net` protocol."""

import copy
from collections.abc import Callable
from functools import cache, cached_property

import torch
from torch import Tensor, nn

from oodcast.estimators import Outputs
from oodcast.harness.plan.model import Trial
from oodcast.harness.plan.schema import TrainConfig
from oodcast.harness.score.forward import forward
from oodcast.harness.store import tensors
from oodcast.harness.train.context import Context
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


class Subject:
    """The weights are read only if something needs more than the stored logits."""

    def __init__(self, context: Context, trial: Trial, model: Classifier | None) -> None:
        self._context, self._trial, self._model = context, trial, model
        self.seed = trial.seed

    def trained(self) -> Classifier:
        if self._model is None:
            folder = self._context.run.trial(self._trial)
            if not folder.weights.exists():
                raise FileNotFoundError(
                    "this work needs the trial's weights, which store.weights=false or `oodcast clean` removed; "
                    "delete the trial's folder to train it again"
                )
            model = self._context.initial_model(self._trial)
            model.net.load_state_dict(tensors.load(folder.weights))
            self._model = model
        return self._model

    def outputs(self, images: Callable[[], Tensor], logits: Tensor | None, features: bool, ranks: Ranks) -> Outputs:
        """Run the model if the logits are not known or the features are wanted.

        Features that nobody declared are still there for the asking, by a pass on the asking rank alone.
        """
        images = cache(images)
        if logits is None or features:
            found, fresh = forward(self.trained(), images(), ranks, features=True)
            return Outputs(fresh if logits is None else logits, found, lambda: images()[:].cpu())
        return Outputs(
            logits,
            lambda: forward(self.trained(), images(), ranks.alone(), features=True)[0],
            lambda: images()[:].cpu(),
        )

    def copy(self) -> nn.Module:
        return copy.deepcopy(self.trained()).eval()

    def training_data(self, count: int) -> tuple[Tensor, Tensor]:
        images, labels = self._context.tensors(self._context.plan.suite(self._trial).train)
        return images[:count].to("cpu", copy=True), labels[:count].clone()  # The rows are in a random order.

    def fine_tune(self, images: Tensor, labels: Tensor, *, steps: int, lr: float, batch_size: int) -> nn.Module:
        frozen = self._context.plan.recipe(self._trial).freeze_backbone
        recipe = TrainConfig(
            steps=steps, lr=lr, batch_size=batch_size, momentum=0.9, weight_decay=0, freeze_backbone=frozen
        )
        trainer = Trainer(copy.deepcopy(self._initial), images, labels, recipe, self.seed, self._context.ranks.alone())
        with torch.enable_grad():
            while not trainer.finished:
                trainer.advance()
        return trainer.model.eval()

    @cached_property
    def _initial(self) -> Classifier:
        return self._context.initial_model(self._trial)
