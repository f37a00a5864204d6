"""Training steps of the MLP case study on one core: `python -m benchmarks.training`.

plain is a DataLoader with PIL transforms and `torch.optim.SGD`.
tuned is fused SGD, with each batch augmented as a tensor.
"""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.timing import compare
from oodcast.datasets.augment import DRAWS, augment
from oodcast.harness.plan.schema import TrainConfig
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model

EPOCHS, BATCH = 4, 10
Batches = Iterable[tuple[Tensor, Tensor]]


class Pictures(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images, self.labels = list(map(transforms.ToPILImage(), images)), labels
        moves = [transforms.RandomCrop(32, 4, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*moves, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        return self.transform(self.images[row]), self.labels[row]


def loop(name: str, momentum: float, epoch: Callable[[], Batches], fused: bool) -> None:
    net = create_model(name, num_classes=10)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum, weight_decay=5e-4, fused=fused)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * 500 // BATCH)
    for _ in range(EPOCHS):
        for inputs, labels in epoch():
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(inputs), labels).backward()
            optimizer.step()
            schedule.step()


def measure(name: str, momentum: float) -> None:
    images, labels = torch.randint(256, (500, 3, 32, 32), dtype=torch.uint8), torch.randint(10, (500,))
    loader = DataLoader(Pictures(images, labels), BATCH, shuffle=True)

    def tensor_batches() -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.randperm(500).split(BATCH):
            moved = augment(images[rows], torch.rand(BATCH, DRAWS), shift=4, hflip=True, vflip=False)
            yield (moved / 255 - 0.5) / 0.25, labels[rows]

    def ours() -> None:
        recipe = TrainConfig(epochs=EPOCHS, batch_size=BATCH, momentum=momentum, shift=4, hflip=True)
        model = Classifier(create_model(name, num_classes=10), [0.5], [0.25])
        trainer = Trainer(model, images, labels, recipe, 0, Ranks(torch.device("cpu")))
        while not trainer.finished:
            trainer.advance()

    contenders = {
        "oodcast": ours,
        "tuned": lambda: loop(name, momentum, tensor_batches, fused=True),
        "plain": lambda: loop(name, momentum, lambda: loader, fused=False),
    }
    compare(f"{name}, {EPOCHS * 500 // BATCH} steps at batch {BATCH}", contenders)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    measure("mlp", 0.9)
    measure("vp_mlp", 0.0)
