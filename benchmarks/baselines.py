"""A tuned training loop, and oodcast's own, on the work of the plain loop that `oodcast check` times.

tuned is fused SGD, with each batch augmented as a tensor.
"""

from collections.abc import Iterator

import torch
from torch import nn

from oodcast.datasets.augment import DRAWS, augment
from oodcast.harness.api.check.plain import Pair, PlainTrial
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


class Work(PlainTrial):
    def tuned(self) -> nn.Module:
        images, labels = (each.to(self.device) for each in self.data)

        def batches() -> Iterator[Pair]:
            for rows in torch.randperm(self.count, device=self.device).split(self.batch):
                draws = torch.rand(self.batch, DRAWS, device=self.device)
                moved = augment(images[rows], draws, shift=self.size // 8, hflip=True, vflip=False)
                yield (moved / 255 - 0.5) / 0.25, labels[rows]

        return self.loop(batches, fused=True)

    def ours(self) -> Trainer:
        recipe = TrainConfig(
            epochs=self.epochs,
            batch_size=self.batch,
            lr=self.lr,
            weight_decay=self.decay,
            momentum=self.momentum,
            shift=self.size // 8,
            hflip=True,
        )
        model, (images, labels) = Classifier(self.net(), [0.5], [0.25], channels_last=True).to(self.device), self.data
        ranks = Ranks(torch.device(self.device))
        trainer = Trainer(model, images.to(self.device), labels, recipe, 0, ranks)
        while not trainer.finished:
            trainer.advance()
        return trainer
