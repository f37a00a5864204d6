"""The training loops that oodcast is timed against, and oodcast's own on the same work.

plain is a DataLoader with PIL transforms and `torch.optim.SGD`. tuned is fused SGD, with each batch augmented as a
tensor. Both flip images and shift them by an eighth.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from oodcast.datasets.augment import DRAWS, augment
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model, is_variance_preserving

Pair = tuple[Tensor, Tensor]


class Pictures(Dataset[Pair]):
    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images, self.labels, size = list(map(transforms.ToPILImage(), images)), labels, images.shape[-1]
        moves = [transforms.RandomCrop(size, size // 8, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*moves, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> Pair:
        return self.transform(self.images[row]), self.labels[row]


@dataclass
class Work:
    """One trial on random pixels. Each way to do it starts by making the net, and gives it back trained."""

    model: str
    count: int = 500
    epochs: int = 1
    size: int = 32
    batch: int = 10
    lr: float = 0.01
    decay: float = 5e-4
    device: str = "cpu"

    def __str__(self) -> str:
        return f"{self.model} at {self.size} pixels, {self.steps} steps at batch {self.batch}"

    @property
    def steps(self) -> int:
        return self.epochs * (self.count // self.batch)

    @property
    def momentum(self) -> float:
        return 0.0 if is_variance_preserving(self.model) else 0.9

    @cached_property
    def data(self) -> Pair:
        torch.manual_seed(0)
        return torch.randint(256, (self.count, 3, self.size, self.size), dtype=torch.uint8), torch.arange(
            self.count
        ) % 10

    @cached_property
    def loader(self) -> DataLoader[Pair]:
        return DataLoader(Pictures(*self.data), self.batch, shuffle=True)

    def net(self) -> nn.Module:
        torch.manual_seed(0)
        return create_model(self.model, num_classes=10, input_size=self.size).to(self.device)

    def plain(self) -> nn.Module:
        return self._loop(lambda: self.loader, fused=False)

    def tuned(self) -> nn.Module:
        images, labels = (each.to(self.device) for each in self.data)

        def batches() -> Iterator[Pair]:
            for rows in torch.randperm(self.count, device=self.device).split(self.batch):
                draws = torch.rand(self.batch, DRAWS, device=self.device)
                moved = augment(images[rows], draws, shift=self.size // 8, hflip=True, vflip=False)
                yield (moved / 255 - 0.5) / 0.25, labels[rows]

        return self._loop(batches, fused=True)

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

    def _loop(self, epoch: Callable[[], Iterable[Pair]], fused: bool) -> nn.Module:
        net = self.net()
        optimizer = torch.optim.SGD(net.parameters(), self.lr, self.momentum, weight_decay=self.decay, fused=fused)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        for _ in range(self.epochs):
            for inputs, labels in epoch():
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(net(inputs.to(self.device)), labels.to(self.device))
                loss.backward()
                optimizer.step()
                schedule.step()
        loss.item()  # A GPU must have finished.
        return net
