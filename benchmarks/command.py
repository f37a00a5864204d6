"""Whole commands, on all cores: `python -m benchmarks.command [RUNS]`.

The MLP case study on a 3 x 3 grid at 20 epochs. oodcast's time holds everything: start, plan, training, a pass over
10,000 target images for each trial, and the report. The others only train.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from joblib import cpu_count

from benchmarks.baselines import Work
from benchmarks.timing import compare

EPOCHS = 20
GRID = {"model": ["mlp", "vp_mlp"], "lr": [0.001, 0.01, 0.1], "weight_decay": [0.0001, 0.001, 0.01]}
AXES = {key: ",".join(map(str, values)) for key, values in GRID.items()}


def call(*arguments: object, **environment: str) -> None:
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=os.environ | environment
    )


def sweep(home: Path) -> None:
    rng = np.random.default_rng(0)
    for name, count in (("source", 500), ("target", 10_000)):
        np.savez(
            home / name, images=rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8), labels=np.arange(count) % 10
        )

    def ours() -> None:
        data = [f"data.source={home}/source.npz", f"data.targets=[{home}/target.npz]", f"train.epochs={EPOCHS}"]
        axes = [f"train.{key}={AXES[key]}" for key in ("lr", "weight_decay")]
        call("-m", "oodcast", "run", "vp_case_study", *data, *axes, "--out", tempfile.mkdtemp(dir=home))

    def plain() -> None:
        for model, lr, decay in itertools.product(*GRID.values()):  # type: ignore[call-overload]
            Work(model, epochs=EPOCHS, lr=lr, decay=decay).plain()

    def stock() -> None:
        launcher = ["hydra/launcher=submitit_local", f"hydra.sweep.dir={tempfile.mkdtemp(dir=home)}"]
        axes = [f"{key}={values}" for key, values in AXES.items()]
        call("benchmarks/stock_app.py", "-m", *launcher, *axes, f"epochs={EPOCHS}", OMP_NUM_THREADS="1", PYTHONPATH=".")

    contenders = {"oodcast run": ours, "plain, steps alone": plain, "stock": stock}
    compare(
        f"18 trials of {EPOCHS} epochs on {cpu_count()} cores", contenders, runs=int(sys.argv[1]) if sys.argv[1:] else 3
    )


if __name__ == "__main__":
    starts = {
        "import torch, timm": lambda: call("-c", "import torch, timm"),
        "--help": lambda: call("-m", "oodcast", "--help"),
    }
    compare("Starting", starts, runs=3)
    with tempfile.TemporaryDirectory() as scratch:
        sweep(Path(scratch))
