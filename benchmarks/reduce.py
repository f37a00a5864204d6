"""`reduce` and `status` on many trials: `python -m benchmarks.reduce DIR [TRIALS ...]`.

One real trial of the demo's data, with ten estimators on four targets, is linked into every trial's place.
"""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import PEAK, compare
from oodcast.harness.store.run import Run, save_plan

COMMAND = [sys.executable, "-m", "oodcast"]
READ = """
import pathlib, sys, h5py
for path in pathlib.Path(sys.argv[1]).glob("trials/*/*.h5"):
    with h5py.File(path, "r", locking=False) as file:
        for name in ("summary",) if path.name == "train.h5" else ("evaluations", "estimates"):
            file[name][()]
"""


def quiet(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def multiplied(seed: Run, run: Run, count: int) -> None:
    plan = seed.plan()
    trials = [replace(plan.trials[0], id=f"{index:016x}", seed=index) for index in range(count)]
    save_plan(run.plan_file, replace(plan, trials=trials))
    for trial in trials:
        run.trial(trial).path.mkdir(parents=True)
        for file in seed.trial(plan.trials[0]).path.glob("*.h5"):
            (run.trial(trial).path / file.name).hardlink_to(file)


def measure(run: Run, count: int) -> None:
    peaks = []

    def first_reduce() -> None:
        run.results.unlink(missing_ok=True)
        peaks.append(subprocess.check_output([sys.executable, "-c", PEAK, *COMMAND, "reduce", run.path], text=True))

    contenders = {
        "reading the tables, h5py": lambda: quiet(sys.executable, "-c", READ, run.path),
        "oodcast reduce": first_reduce,
        "oodcast reduce, again": lambda: quiet(*COMMAND, "reduce", run.path),
        "oodcast status": lambda: quiet(*COMMAND, "status", run.path),
    }
    compare(f"{count:,} trials", contenders, runs=3 if count <= 5000 else 1)
    print(f"  peak memory of a first reduce: {peaks[-1].strip()}", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    seed = Run(folder / "seed")
    ten = "estimators=[hess_grad,hess_grad_unit,ac,doc,entropy_0.1,entropy_0.3,nuclear,cot,cot_gap,fid]"
    quiet(*COMMAND, "run", "demo", "model=mlp", "train.lr=0.03", "train.weight_decay=0", ten, "--out", seed.path)
    for count in map(int, sys.argv[2:] or ["5000", "50000"]):
        run = Run(folder / str(count))
        multiplied(seed, run, count)
        measure(run, count)
        shutil.rmtree(run.path)
