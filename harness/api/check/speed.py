"""Training on one GPU, against the loops that people would write."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from oodcast.datasets import Shape, load
from oodcast.harness.api.check import plain
from oodcast.harness.api.check.findings import Finding
from oodcast.harness.api.results import load_results
from oodcast.harness.errors import WorkFailed
from oodcast.harness.runtime.devices import numerics
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model


def speeds(home: Path, device: torch.device, *, quick: bool) -> Iterator[Finding]:
    rng = np.random.default_rng(0)
    for name, count in (("source", 500), ("target", 1000)):
        images = rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        np.savez(home / name, images=images, labels=np.arange(count) % 10)
    if quick:
        yield _grid("A small grid", home, device, ["lenet"], 1, ["train.lr=0.01,0.02", "train.weight_decay=0.001"])
        yield _from_files("A small net from files", device, "resnet10t", count=16, batch=8, size=32)
        return
    yield _grid("The MLP grid at batch 10 (target: 30 times)", home, device, ["mlp", "vp_mlp"], 100, [])
    rates = ["train.lr=0.001,0.002,0.005,0.01,0.02,0.05,0.1", "train.weight_decay=0.001"]
    yield _grid("WRN-16 at batch 10 (target: 5 times)", home, device, ["wrn_16_10", "vp_wrn_16_10"], 30, rates)
    subject = "ResNet-50 at batch 128 from files (target: no slower, 90% busy)"
    yield _from_files(subject, device, "resnet50", count=12_800, batch=128, size=224)


def _timed_program(*arguments: object) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise WorkFailed(f"{arguments[0]} failed: {done.stderr.strip()[-500:]}")
    return time.perf_counter() - began, done.stdout


def _grid(subject: str, home: Path, device: torch.device, models: list[str], epochs: int, grid: list[str]) -> Finding:
    """The whole command on one GPU, with its start, evaluations and report, against a plain process for each trial."""
    data = [f"data.source={home / 'source.npz'}", f"data.targets=['{home / 'target.npz'}']"]
    sweep = ["vp_case_study", *data, f"model={','.join(models)}", f"train.epochs={epochs}", *grid]
    seconds, _ = _timed_program("oodcast", "run", *sweep, "cluster.array_parallelism=1", "--out", home / models[0])
    trials = load_results(home / models[0]).trials
    processes = [_timed_program(plain.__name__, model, epochs, device) for model in models]
    whole = statistics.mean(each for each, _ in processes) / (seconds / len(trials))
    steps = statistics.mean(float(printed) for _, printed in processes) / trials["train_seconds"].mean()
    detail = f"{whole:.1f} times as fast as a plain process for each of {len(trials)} trials"
    return Finding(subject, "measured", f"{detail}, and {steps:.1f} times in the steps alone")


def _timed_epoch(epoch: Callable[[], None], device: torch.device) -> tuple[float, float]:
    """The seconds of a second epoch, and the percentage of them in which the GPU ran a kernel, by its driver."""
    epoch()
    if device.type != "cuda":
        began = time.perf_counter()
        epoch()
        return time.perf_counter() - began, 0.0
    torch.cuda.synchronize()
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    gpu = f"--id=GPU-{torch.cuda.get_device_properties(device).uuid}"
    with subprocess.Popen(["nvidia-smi", gpu, *query], stdout=subprocess.PIPE, text=True) as sampler:
        began = time.perf_counter()
        try:
            epoch()
            torch.cuda.synchronize()
        finally:
            sampler.terminate()
        seconds, samples = time.perf_counter() - began, sampler.communicate()[0].split()
    return seconds, statistics.mean([float(each) for each in samples if each.isdecimal()] or [float("nan")])


def _write_photos(folder: Path, count: int) -> None:
    """JPEG files of ImageNet's usual size, in two classes."""
    photos, rng = load_sample_images().images, np.random.default_rng(0)

    def write(index: int, top: int, left: int) -> None:
        (own := folder / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[index % 2][top : top + 375, left : left + 500]).save(own / f"{index}.jpg", quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count), rng.integers(52, size=count), rng.integers(140, size=count)))


def _from_files(subject: str, device: torch.device, name: str, count: int, batch: int, size: int) -> Finding:
    on_gpu = device.type == "cuda"
    with TemporaryDirectory() as folder:
        _write_photos(Path(folder), count)
        (found,) = load(folder, shape=Shape(size), streamed=True)
        recipe = TrainConfig(
            batch_size=batch, momentum=0.9, precision="bfloat16", crop_area=0.08, crop_original=True, hflip=True
        )
        model = Classifier(create_model(name, num_classes=2), [0.5], [0.25], channels_last=True).to(device)
        trainer = Trainer(model, found.images, found.labels, recipe, 0, Ranks(device), fast_gpu=on_gpu)

        def ours() -> None:
            end = trainer.step + trainer.epoch_steps
            while trainer.step < end:
                trainer.advance()

        seconds, busy = _timed_epoch(ours, device)
        usual, usually_busy = _timed_epoch(_usual_epoch(folder, device, name, batch, size), device)
    detail = f"{usual / seconds:.2f} times as fast as a loop with AMP and channels-last"
    return Finding(subject, "measured", detail + f"; the GPU is {busy:.0f}% busy, against {usually_busy:.0f}%" * on_gpu)


def _usual_epoch(folder: str, device: torch.device, name: str, batch: int, size: int) -> Callable[[], None]:
    steps = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    files, workers = ImageFolder(folder, transforms.Compose(steps)), torch.get_num_threads()
    options: dict[str, Any] = {"pin_memory": device.type == "cuda", "multiprocessing_context": "fork"}
    loader = DataLoader(files, batch, True, num_workers=workers, persistent_workers=True, **options)
    net = create_model(name, num_classes=2).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9, weight_decay=5e-4)

    def epoch() -> None:
        with numerics(fast=True):
            for images, labels in loader:
                inputs = images.to(device, non_blocking=True).contiguous(memory_format=torch.channels_last) / 64 - 2
                with torch.autocast(device.type, torch.bfloat16):
                    loss = torch.nn.functional.cross_entropy(net(inputs), labels.to(device, non_blocking=True))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    return epoch
