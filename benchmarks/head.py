"""The measurements behind the VP head's scale and group count: `python -m benchmarks.head DATA_ROOT`.

All images are from training splits, at 16 pixels. Each row is a 3 x 3 grid of learning rate and weight decay,
judged on 2,000 held-out training images. The 100 classes are pairs of MNIST digits side by side.
"""

import itertools
import math
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.stats import pearsonr, weightedtau
from torch import Tensor

from oodcast.datasets import Shape, load
from oodcast.harness.runtime.devices import pick_device
from oodcast.harness.runtime.forward import forward, metrics
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model

GRID = list(itertools.product([0.005, 0.05, 0.5], [2e-4, 5e-3, 0.1]))
WRN = 64
"""This width stands for `vp_wrn_10_1`, and any other for `vp_mlp`."""
ROWS = [
    *[(10, 256, 16, reach, shift) for shift in (2, 0) for reach in (2.5, 5, 10, 20)],
    *[(10, 256, groups, 10, 2) for groups in (4, 8, 32)],
    *[(100, 256, 16, reach, 1) for reach in (5, 10, 20, 40)],
    *[(10, 1024, 16, reach, 2) for reach in (5, 10)],
    *[(10, WRN, 8, reach, 2) for reach in (5, 10, 20)],
]
"""Classes, width, groups, the head's reach, and the shift of the augmentation."""


def labelled(root: Path, classes: int) -> tuple[Tensor, Tensor]:
    if classes == 10:
        (objects,) = load("cifar10:train", root, Shape(16))
        return objects.images[:2500], objects.labels[:2500]
    (digits,) = load("mnist:train", root, Shape(16, 1))
    pairs = torch.cat([digits.images[:4000], digits.images[4000:8000]], 3)[:, :, :, ::2]
    return pairs, 10 * digits.labels[:4000] + digits.labels[4000:8000]


def measure(images: Tensor, labels: Tensor, classes: int, width: int, groups: int, reach: float, shift: int) -> str:
    ranks, results, count = Ranks(pick_device(0)), [], len(labels) - 2000
    for lr, decay in GRID:
        torch.manual_seed(0)
        shape = {"num_classes": classes, "in_chans": images.shape[1], "input_size": 16}
        name, form = ("vp_wrn_10_1", {}) if width == WRN else ("vp_mlp", {"width": width})
        net = create_model(name, **shape, **form, groups=groups, reach=reach)  # type: ignore[arg-type]
        model = Classifier(net, [0.5], [0.25]).to(ranks.device)
        flip = classes == 10 and shift > 0
        recipe = TrainConfig(epochs=40, batch_size=count // 50, lr=lr, weight_decay=decay, shift=shift, hflip=flip)
        trainer = Trainer(model, images[:count], labels[:count], recipe, 0, ranks)
        while not trainer.finished:
            trainer.advance()
        logits = forward(model, images, ranks, features=False)[1]
        results.append([metrics(logits[:count], labels[:count]).loss, *metrics(logits[count:], labels[count:])[:2]])
    trained, held, accuracy = np.array(results).T
    picked = trained.argmin()
    return (
        f"{pearsonr(trained, held)[0]:.2f} | {weightedtau(-trained, -held)[0]:.2f} | {trained[picked]:.2f} | "
        f"{trained[picked] / math.log(classes):.2f} | {100 * accuracy[picked]:.1f} | {100 * accuracy.max():.1f}"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    data = {classes: labelled(Path(sys.argv[1]), classes) for classes in (10, 100)}
    print("classes | width | groups | reach | shift | Pearson | Kendall | least loss | / ln C | picked | best")
    for row in ROWS:
        print(*row, measure(*data[row[0]], *row), sep=" | ", flush=True)
