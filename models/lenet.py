"""The LeNet of "Leveraging Gradient Information for Out-of-Domain Performance Estimations"."""

from torch import nn


def lenet(*, num_classes: int, in_chans: int, input_size: int) -> nn.Module:
    """Two 5 x 5 convolutions and three linear layers: much wider than the classic LeNet-5."""
    side = ((input_size - 4) // 2 - 4) // 2
    if side < 1:
        raise ValueError(f"lenet needs images of at least 16 x 16 pixels, not {input_size} x {input_size}")
    # Pooling commutes with ReLU, and leaves it a quarter of the values.
    return nn.Sequential(
        nn.Conv2d(in_chans, 64, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(64, 128, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(128 * side * side, 1024),
        nn.ReLU(),
        nn.Linear(1024, 1024),
        nn.ReLU(),
        nn.Linear(1024, num_classes),
    )
