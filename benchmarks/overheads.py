"""What estimators and meta-sets cost beside the forward pass, on one core: `python -m benchmarks.overheads`."""

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor

from benchmarks.timing import compare
from oodcast.datasets.meta import MetaSets
from oodcast.estimators import Estimator, Outputs, Score, Source, derivative_norms
from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.ranks import Ranks
from oodcast.models import Classifier, create_model

COUNT = 1000
Passed = Callable[[], tuple[Tensor, Tensor]]


def forward_pass(name: str, classes: int, size: int, count: int, device: str = "cpu") -> Passed:
    model = Classifier(create_model(name, num_classes=classes), [0.5], [0.25], channels_last=True).to(device)
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8)
    return lambda: forward(model, images, Ranks(torch.device(device)), features=True)


def hess_grad(count: int, device: str = "cpu") -> None:
    features, logits = torch.rand(COUNT, 2048), torch.randn(COUNT, 1000)
    contenders = {
        f"forward, {count:,} images": forward_pass("resnet50", 1000, 224, count, device),
        f"norms, {COUNT:,} images": lambda: derivative_norms(features, logits),
    }
    compare("Hess&Grad beside ResNet-50 at 224 pixels", contenders, runs=3)


def on_outputs(size: int) -> None:
    made = (make() for make in BUILT_IN.values())
    methods = [
        each for each in made if isinstance(each, Estimator | Score) and set(each.needs) <= {"logits", "features"}
    ]
    features, logits = torch.randn(2 * COUNT, 512).relu(), 3 * torch.randn(2 * COUNT, 10)
    labels = torch.where(torch.rand(COUNT) < 0.8, logits[:COUNT].argmax(1), 0)
    for method in methods:
        method.fit(Source(logits[:COUNT], labels, features[:COUNT]))

    def estimate() -> None:
        for method in methods:
            outputs = Outputs(logits, features).rows(slice(COUNT, None))
            method.score(outputs) if isinstance(method, Score) else method.predict(outputs)

    contenders = {"forward": forward_pass("resnet18", 10, size, COUNT), f"{len(methods)} estimators": estimate}
    compare(f"One set of {COUNT:,} beside ResNet-18 at {size} pixels", contenders, runs=3)


def _hole(image: Image.Image, strength: float) -> Image.Image:
    side, cut = int(image.width * strength / 2), image.copy()
    x, y = np.random.randint(image.width - side + 1, size=2).tolist()
    cut.paste(0, (x, y, x + side, y + side))
    return cut


WITH_PIL: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "cutout": _hole,
    "auto_contrast": lambda image, _: ImageOps.autocontrast(image),
    "contrast": lambda image, level: ImageEnhance.Contrast(image).enhance(0.1 + 1.8 * level),
    "brightness": lambda image, level: ImageEnhance.Brightness(image).enhance(0.1 + 1.8 * level),
    "equalize": lambda image, _: ImageOps.equalize(image),
    "sharpness": lambda image, level: ImageEnhance.Sharpness(image).enhance(0.1 + 1.8 * level),
    "solarize": lambda image, level: ImageOps.solarize(image, 255 - int(255 * level)),
    "colour": lambda image, level: ImageEnhance.Color(image).enhance(0.1 + 1.8 * level),
    "posterize": lambda image, level: ImageOps.posterize(image, 8 - int(5 * level)),
    "translate": lambda image, level: image.rotate(0, translate=(int(level * image.width * 10 / 32), 0)),
}


def meta_sets(size: int, count: int) -> None:
    """Both make the same ten sets, from pixels in memory to a batch of pixels."""
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8)
    pictures = [Image.fromarray(each) for each in images.permute(0, 2, 3, 1).numpy()]
    sets = MetaSets(kind="pool", count=count, size=count, seed=0)

    def with_pil(index: int) -> Tensor:
        rng, made = np.random.default_rng([0, index, 1]), []
        strength, names = rng.random(), rng.choice(list(WITH_PIL), size=3, replace=False)
        for picture in (pictures[row] for row in sets.rows(index)):
            for name in names:
                picture = WITH_PIL[name](picture, strength)
            made.append(torch.from_numpy(np.array(picture)).permute(2, 0, 1))
        return torch.stack(made)

    contenders = {
        "oodcast": lambda: [sets.images(index, images).shape for index in range(10)],
        "PIL, image by image": lambda: [with_pil(index).shape for index in range(10)],
    }
    compare(f"Ten meta-sets of {count:,} images at {size} pixels", contenders, runs=3)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    meta_sets(32, COUNT)
    meta_sets(224, 100)
    on_outputs(32)
    on_outputs(64)
    hess_grad(50)
