"""A witness with no outside weights: a small net trained on heavily distorted source images."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodcast.estimators.progress import tracked

SIZE = 32
STEPS = 1200
BATCH = 64
CHUNK = 20


def _uniform(count: int, low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(count, *shape).uniform_(low, high)


def _sometimes(chance: float, changed: Tensor, images: Tensor) -> Tensor:
    return torch.where(torch.rand(len(images), 1, 1, 1) < chance, changed, images)


def _warp(images: Tensor) -> Tensor:
    """Zoom, stretch, turn, shear and shift."""
    count = len(images)
    height = _uniform(count, -0.45, 0.2).exp()
    width = height * _uniform(count, -0.45, 0.3).exp()
    turn, (x, y) = _uniform(count, -0.2, 0.2), _uniform(2, -0.12, 0.12, count)
    rows = [width, (turn + _uniform(count, -0.2, 0.2)) * height, x, -turn * width, height, y]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _clutter(images: Tensor) -> Tensor:
    """The middle of another image at each side."""
    margin = (_uniform(len(images), 0, 0.3, 2, 1, 1, 1) * SIZE).unbind(1)
    columns = torch.arange(SIZE)
    return images.roll((1, SIZE // 2), (0, 3)).where((columns < margin[0]) | (columns >= SIZE - margin[1]), images)


def _restyle(images: Tensor) -> Tensor:
    """Thicker or thinner strokes, blur, other colours and contrast, and noise."""
    count, channels = images.shape[:2]
    sign = _uniform(count, -1, 1, 1, 1, 1).sign()
    padded = functional.pad(sign * images, [0, 1, 0, 1], "replicate")
    across = padded[..., 1:].maximum(padded[..., :-1])
    images = _sometimes(0.3, sign * across[:, :, 1:].maximum(across[:, :, :-1]), images)
    coarse = functional.interpolate(functional.avg_pool2d(images, 2), SIZE, mode="bilinear")
    images = _sometimes(0.3, coarse, images)
    centred = _standardised(images)
    images = _sometimes(0.15, (4 * centred).tanh(), centred)
    mixed = (torch.randn(count, channels, channels) @ images.flatten(2)).view_as(images)
    images = _standardised(_sometimes(0.5, mixed, images))
    ground = functional.interpolate(torch.randn(count, channels, 4, 4), SIZE, mode="bilinear")
    return _sometimes(0.5, images + _uniform(count, 0, 0.7, 1, 1, 1) * (ground + torch.randn_like(images) / 3), images)


def _standardised(images: Tensor) -> Tensor:
    centred = images - images.mean((2, 3), keepdim=True)
    return centred / (centred.square().mean((1, 2, 3), keepdim=True) + 1e-4).sqrt()


def _small(images: Tensor) -> Tensor:
    return functional.interpolate(images / 255, SIZE, mode="bilinear", antialias=True)


def _distorted(images: Tensor) -> Tensor:
    images = _sometimes(0.8, _warp(images), images)
    return _standardised(_restyle(_sometimes(0.3, _clutter(images), images)))


def small_net(channels: int, classes: int) -> nn.Sequential:
    def layer(inputs: int, outputs: int, side: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *layer(channels, 32, 5, 2),
        *layer(32, 64, 3, 2),
        *layer(64, 64, 3, 1),
        *layer(64, 128, 3, 2),
        nn.Flatten(),
        nn.Linear(128 * (SIZE // 8) ** 2, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, classes),
    ).to(memory_format=torch.channels_last)


@torch.enable_grad()
def train(images: Tensor, labels: Tensor, classes: int, steps: int, device: torch.device) -> dict[str, Tensor]:
    """The weights of a `small_net`. Classes are drawn equally often. They follow from the arguments alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        net, chances = small_net(images.shape[1], classes).to(device), 1 / labels.bincount()[labels]
        small = torch.cat([_small(batch) for batch in images.split(256)])
        optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
        for first in tracked(range(0, steps, CHUNK), "Training the small witness"):
            rows = chances.multinomial(BATCH * min(CHUNK, steps - first), replacement=True)
            # The distortions are drawn on the CPU, so that every device trains on the same images.
            distorted, truths = _distorted(small[rows]).to(device), labels[rows].to(device)
            batches = zip(distorted.split(BATCH), truths.split(BATCH), strict=True)
            for step, (inputs, truth) in enumerate(batches, first):
                optimizer.param_groups[0]["lr"] = (
                    0.004 * min(1, (step + 1) / 50) * math.cos(math.pi / 2 * step / steps) ** 2
                )
                optimizer.zero_grad()
                functional.cross_entropy(net(inputs), truth).backward()
                optimizer.step()
    return dict(net.cpu().state_dict())


@torch.no_grad()
def features(body: nn.Sequential, images: Tensor, device: torch.device) -> Tensor:
    """`body` is a `small_net` without its last layer."""
    body.eval().to(device)
    return torch.cat([body(_standardised(_small(batch.to(device)))).cpu() for batch in images.split(256)])
