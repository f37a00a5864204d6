"""Every GPU path, checked and then timed: `python -m benchmarks.gpu`. It is sized for ten minutes on one GPU.

`python -m benchmarks.gpu cpu` is a rehearsal at toy sizes, without the CUDA graphs.
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.baselines import Work
from benchmarks.overheads import hess_grad
from benchmarks.timing import compare
from oodcast import load_results
from oodcast.datasets import Shape, load
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model

DEVICE = sys.argv[1] if sys.argv[1:] else "cuda"
REAL = DEVICE == "cuda"
RUNS = 3 if REAL else 1


def check_steps() -> None:
    """Each path's losses against those of the CPU in float32."""
    for model in ("mlp", "vp_mlp", "wrn_10_1", "vp_wrn_10_1"):
        work = Work(model, count=40, epochs=2, lr=0.001)
        expected = work.ours().curve
        for precision, tolerance in (("float32", 0.01), ("bfloat16", 0.05), ("float16", 0.05))[: 3 if REAL else 1]:
            for fast in {False, REAL}:
                found = replace(work, device=DEVICE).ours(precision, fast).curve
                np.testing.assert_allclose(found, expected, tolerance, err_msg=f"{model}, {precision}, fast_gpu={fast}")
    print("All paths give the CPU's losses.")


def check_sweep(home: Path) -> None:
    """The command, with a diverging trial in the pack. Neither graphs nor precision may move the alignment."""
    found = []
    for index, options in enumerate(
        [[], ["cluster.fast_gpu=true"], ["cluster.fast_gpu=true", "train.precision=bfloat16"]]
    ):
        grid = ["model=vp_mlp", "train.lr=0.001,0.01,0.1,1e30", "estimators=[ac,hess_grad]", "meta.sets=5"]
        small = [] if REAL else ["data.per_class=20", "train.epochs=1", "train.weight_decay=0.01"]
        command = ["-m", "oodcast", "run", "demo", *grid, *small, *options, "--out", str(home / str(index))]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        found.append(load_results(home / str(index)).alignment[["pearson", "diverged"]].to_numpy())
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=0.05)
    print("The alignment is the same on all paths.")


def _plain(work: Work) -> None:
    work.plain()


def small_batches() -> None:
    nets = [("mlp", 32, 20), ("vp_mlp", 32, 20), ("wrn_16_10", 32, 4), ("resnet50", 64, 4)] if REAL else [("mlp", 8, 1)]
    for model, size, epochs in nets:
        work = Work(model, epochs=epochs, size=size, device=DEVICE)
        ours = {"oodcast, fast_gpu": partial(work.ours, fast_gpu=REAL), "oodcast": work.ours}
        compare(str(work), ours | {"tuned": work.tuned, "plain": work.plain}, RUNS)
    work, count = Work("vp_mlp", epochs=20 if REAL else 1, device=DEVICE), 8 if REAL else 1
    with ProcessPoolExecutor(count, get_context("spawn")) as pool:
        list(pool.map(_plain, [work] * count))
        contenders = {
            "oodcast, fast_gpu": lambda: [work.ours(fast_gpu=REAL) for _ in range(count)],
            f"{count} plain processes": lambda: list(pool.map(_plain, [work] * count)),
        }
        compare(f"{count} trials of {work}", contenders, RUNS)


def from_files(home: Path) -> None:
    count, batch, size = (4096, 128, 224) if REAL else (4, 2, 32)
    for index in range(count):
        (folder := home / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.randint(256, size=(24, 32, 3), dtype=np.uint8)).resize((500, 375)).save(
            folder / f"{index}.jpg"
        )
    steps = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    loader = DataLoader(
        ImageFolder(home, transforms.Compose(steps)), batch, True, num_workers=8 * REAL, pin_memory=REAL
    )

    def ours() -> None:
        (found,) = load(str(home), shape=Shape(size))
        recipe = TrainConfig(epochs=3, batch_size=batch, momentum=0.9, precision="bfloat16", crop_area=0.08, hflip=True)
        model = Classifier(create_model("resnet50", num_classes=2), [0.5], [0.25], channels_last=True).to(DEVICE)
        trainer = Trainer(model, found.images, found.labels, recipe, 0, Ranks(torch.device(DEVICE)), fast_gpu=REAL)
        while not trainer.finished:
            trainer.advance()

    def timm_style() -> None:
        net = create_model("resnet50", num_classes=2).to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9)
        for images, labels in (each for _ in range(3) for each in loader):
            inputs = images.to(DEVICE, non_blocking=True, memory_format=torch.channels_last) / 64 - 2
            with torch.autocast(DEVICE, torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(net(inputs), labels.to(DEVICE, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    compare(
        f"ResNet-50 at batch {batch}, 3 epochs of {count:,} files", {"oodcast": ours, "timm-style": timm_style}, RUNS
    )


if __name__ == "__main__":
    print(torch.cuda.get_device_name() if REAL else "A rehearsal on the CPU", "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as scratch:
        check_steps()
        check_sweep(Path(scratch))
        small_batches()
        from_files(Path(scratch, "files"))
        hess_grad(1000 if REAL else 2, DEVICE)
