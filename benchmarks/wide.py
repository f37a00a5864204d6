"""The commands on small and large inputs, once each: `python -m benchmarks.wide`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import PEAK

SOFTMAX = "import sys, numpy, torch; [torch.from_numpy(numpy.load(file)['logits']).softmax(1) for file in sys.argv[1:]]"


def timed(title: str, *arguments: object, program: tuple[str, str] = ("-m", "oodcast")) -> None:
    started = time.perf_counter()
    command = [sys.executable, "-c", PEAK, sys.executable, *program, *map(str, arguments)]
    peak = subprocess.check_output(command, text=True).strip()
    print(f"{title:60} {time.perf_counter() - started:6.1f} s  {peak}", flush=True)


def outputs(home: Path, count: int, classes: int) -> None:
    rng = np.random.default_rng(0)
    for name, size, margin in (("source", min(count, 10_000), 9), ("target", count, 6)):
        labels, logits = rng.integers(classes, size=size), 2 * rng.standard_normal((size, classes), np.float32)
        logits[np.arange(size), labels] += margin
        np.savez(home / name, logits=logits, labels=labels)
    sets = ["--source", home / "source.npz", "--target", home / "target.npz"]
    timed(f"estimate, {count:,} logits of {classes:,} classes", "estimate", *sets)
    timed("  with every estimator", "estimate", *sets, "--estimator", "all")
    timed("  loading them and taking a softmax", *sets[1::2], program=("-c", SOFTMAX))


def images(home: Path, count: int, classes: int) -> None:
    rng, run = np.random.default_rng(0), home / f"run{count}"
    for name in ("train", "test"):
        pixels = rng.integers(256, size=(count, 16, 16, 3), dtype=np.uint8)
        np.savez(home / name, images=pixels, labels=np.arange(count) % classes)
    data = [f"data.source={home}/train.npz", f"data.targets=[{home}/test.npz]", "data.size=16"]
    small = ["model=mlp", "train.epochs=1", "meta.sets=5", "estimators=[ac,hess_grad,fid]"]
    size = f"{count:,} images of {classes:,} classes"
    timed(f"data check, {size}", "data", "check", home / "train.npz")
    timed(f"run, {size}", "run", "folders", *data, *small, "train.lr=0.01", "--out", run)
    timed("  score, from logits", "score", run, "--estimator", "atc_mc")
    for command in ("reduce", "pick", "export", "clean"):
        timed(f"  {command}", command, run)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for count, classes in ((100, 2), (100_000, 10), (20_000, 1000)):
            outputs(Path(scratch), count, classes)
        for count, classes in ((100, 2), (100_000, 1000)):
            images(Path(scratch), count, classes)
        for seeds in (1, 250):
            grid = ["data=demo", "data.corruptions=[]", f"search.seeds={seeds}"]
            timed(f"run --dry-run, {200 * seeds:,} trials", "run", "vp_case_study", *grid, "--dry-run")
