"""The usual training loop, which oodcast is timed against: a DataLoader with PIL transforms, and `torch.optim.SGD`.

As a program, with a model, a number of epochs and a device, it trains one trial and prints the seconds of its steps.
"""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from oodcast.models import create_model, is_variance_preserving

Pair = tuple[Tensor, Tensor]


class Pictures(Dataset[Pair]):
    """The images are flipped, and shifted by an eighth."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images, self.labels, size = list(map(transforms.ToPILImage(), images)), labels, images.shape[-1]
        moves = [transforms.RandomCrop(size, size // 8, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*moves, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> Pair:
        return self.transform(self.images[row]), self.labels[row]


@dataclass
class PlainTrial:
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
        return self.loop(lambda: self.loader, fused=False)

    def loop(self, epoch: Callable[[], Iterable[Pair]], fused: bool) -> nn.Module:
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


if __name__ == "__main__":
    PlainTrial(sys.argv[1], count=50, device=sys.argv[3]).plain()  # This pays for CUDA's start.
    trial, started = PlainTrial(sys.argv[1], epochs=int(sys.argv[2]), device=sys.argv[3]), time.perf_counter()
    trial.plain()
    print(time.perf_counter() - started)
