"""Training on one GPU against plain loops: `python -m benchmarks.gpu [mlp] [wrn] [files]`. All take five minutes.

`pytest tests/gpu` checks the same paths against the CPU.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.baselines import Work
from benchmarks.timing import compare
from oodcast import load_results
from oodcast.datasets import Shape, load, loading
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model

AT_ONCE = 8


def plain_trial(model: str, epochs: int) -> None:
    """Print the seconds of the steps alone. A first epoch pays for CUDA's start."""
    Work(model, device="cuda").plain()
    work, started = Work(model, epochs=epochs, device="cuda"), time.perf_counter()
    work.plain()
    print(time.perf_counter() - started)


def plain_processes(models: list[str], epochs: int) -> tuple[float, float]:
    """The seconds for each trial when these run at once: of the whole processes, and of their steps alone."""
    started = time.perf_counter()
    commands = [[sys.executable, "-m", "benchmarks.gpu", "plain", model, str(epochs)] for model in models]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    steps = statistics.mean(float(process.communicate()[0]) for process in processes)
    return (time.perf_counter() - started) / len(models), steps / len(models)


def grid(home: Path, models: list[str], epochs: int, *settings: str) -> None:
    """The whole command, with its start, evaluations and report, on 500 images of noise at batch 10."""
    rng = np.random.default_rng(0)
    for name, count in (("source", 500), ("target", 1000)):
        images = rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        np.savez(home / name, images=images, labels=np.arange(count) % 10)
    data = [f"data.source={home}/source.npz", f"data.targets=[{home}/target.npz]"]
    sweep = ["vp_case_study", *data, f"model={','.join(models)}", f"train.epochs={epochs}", *settings]
    started, out = time.perf_counter(), home / models[0]
    subprocess.run([sys.executable, "-m", "oodcast", "run", *sweep, "--out", out], check=True, capture_output=True)
    seconds, trials = time.perf_counter() - started, load_results(out).trials
    whole, training = seconds / len(trials), trials["train_seconds"].mean()
    print(f"\n{len(trials)} trials of {' and '.join(models)}, {50 * epochs:,} steps each, in seconds for a trial")
    print(f"  {'oodcast run':28} whole {whole:7.3f}           training {training:7.3f}")
    one_by_one = np.mean([plain_processes([model], epochs) for model in models], 0)
    at_once = plain_processes(models * (AT_ONCE // len(models)), epochs)
    for name, (process, steps) in (("one plain process", one_by_one), (f"{AT_ONCE} at once", at_once)):
        print(
            f"  {name:28} whole {process:7.3f} {process / whole:7.1f}x  training {steps:7.3f} {steps / training:7.1f}x"
        )


def with_busy_share(work: Callable[[], object], shares: list[float]) -> Callable[[], None]:
    """Note the share of the time in which the GPU ran a kernel, as its driver samples that."""

    def watched() -> None:
        samples = []
        with ThreadPoolExecutor(1) as pool:
            sampler = subprocess.Popen(
                ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"],
                stdout=subprocess.PIPE,
            )
            reading = pool.submit(sampler.communicate)
            try:
                work()
            finally:
                sampler.terminate()
            samples = reading.result()[0].split()
        shares.append(statistics.mean(map(float, samples)))

    return watched


def from_files(home: Path, count: int = 12_800) -> None:
    """An epoch of 100 steps, on JPEG files of ImageNet's usual size. Each side has first trained for an epoch."""
    photos, rng = load_sample_images().images, np.random.default_rng(0)

    def write(index: int, top: int, left: int) -> None:
        (folder := home / "files" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[index % 2][top : top + 375, left : left + 500]).save(folder / f"{index}.jpg", quality=90)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count), rng.integers(52, size=count), rng.integers(140, size=count)))
    loading.MEMORY_BYTES = 0
    (found,) = load(str(home / "files"), shape=Shape(224))
    recipe = TrainConfig(epochs=100, momentum=0.9, precision="bfloat16", crop_area=0.08, hflip=True)
    model = Classifier(create_model("resnet50", num_classes=2), [0.5], [0.25], channels_last=True).cuda()
    trainer = Trainer(model, found.images, found.labels, recipe, 0, Ranks(torch.device("cuda")), fast_gpu=True)

    def ours() -> None:
        for _ in range(trainer.epoch_steps):
            trainer.advance()
        torch.cuda.synchronize()

    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    files, workers = ImageFolder(home / "files", transforms.Compose(steps)), torch.get_num_threads()
    loader = DataLoader(files, 128, True, num_workers=workers, pin_memory=True, persistent_workers=True)
    net = create_model("resnet50", num_classes=2).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9, weight_decay=5e-4)

    def usual() -> None:
        torch.backends.cudnn.benchmark = True
        for images, labels in loader:
            inputs = images.cuda(non_blocking=True).contiguous(memory_format=torch.channels_last) / 64 - 2
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(net(inputs), labels.cuda(non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()

    contenders, busy = {"oodcast": ours, "AMP and channels-last": usual}, dict[str, list[float]]()
    for work in contenders.values():
        work()
    watched = {name: with_busy_share(work, busy.setdefault(name, [])) for name, work in contenders.items()}
    compare(f"ResNet-50 at batch 128, an epoch of {count:,} files, {workers} threads", watched, runs=3)
    for name, shares in busy.items():
        print(f"  {name:28} the GPU is {statistics.median(shares):.0f}% busy")


def main(parts: list[str]) -> None:
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as scratch:
        if "mlp" in parts:
            grid(Path(scratch), ["mlp", "vp_mlp"], 100)
        if "wrn" in parts:
            rates = ["train.lr=0.001,0.002,0.005,0.01,0.02,0.05,0.1", "train.weight_decay=0.001"]
            grid(Path(scratch), ["wrn_16_10", "vp_wrn_16_10"], 30, *rates)
        if "files" in parts:
            from_files(Path(scratch))


if __name__ == "__main__":
    if sys.argv[1:2] == ["plain"]:
        plain_trial(sys.argv[2], int(sys.argv[3]))
    else:
        main(sys.argv[1:] or ["mlp", "wrn", "files"])
