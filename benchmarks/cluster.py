"""Thousands of trials on a real Slurm cluster. It takes the whole cluster, so use the throw-away one:

MAX_ARRAY=5001 CPUS=1 GPUS=0 tests/slurm/slurm-local.sh start /tmp/cluster
tests/slurm/slurm-local.sh exec /tmp/cluster .venv/bin/python -m benchmarks.cluster submit|survive DIR
"""

import argparse
import random
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from oodcast import load_results
from oodcast.harness.status.queue import slurm_command

ROOT = Path(__file__).parents[1]
RATES, SEEDS = 100, 50


def run_sweep(out: Path, *settings: str) -> None:
    grid = [f"search.grid.train.lr={{low: 0.001, high: 0.1, count: {RATES}, log: true}}", f"search.seeds={SEEDS}"]
    sweep = [str(ROOT / "tests" / "tiny.yaml"), "cluster=slurm", "train.epochs=1", *grid, *settings]
    subprocess.run([sys.executable, "-m", "oodcast", "run", *sweep, "--out", str(out)], check=True)


def queue(*filters: str) -> list[str]:
    return slurm_command("squeue", "--noheader", "--array", "--format=%i", *filters).split()


def submit(folder: Path) -> None:
    """From the command's start until every job is queued, with the partition down so that none competes."""
    slurm_command("scontrol", "update", "partition=main", "state=down")
    started = time.monotonic()
    run_sweep(folder / "ours")
    ours = time.monotonic() - started
    slurm_command("scancel", "--partition=main")

    grid = [f"lr=range({RATES})", f"seed=range({SEEDS})", f"hydra.sweep.dir={folder / 'stock'}"]
    command = [sys.executable, str(ROOT / "benchmarks" / "stock_app.py"), "-m", "hydra/launcher=submitit_slurm", *grid]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as stock:
        while not queue("--name=stock_app"):  # It never returns by itself while jobs wait.
            assert stock.poll() is None, "the stock launcher failed"
            time.sleep(1)
        theirs = time.monotonic() - started
        stock.kill()
    slurm_command("scancel", "--partition=main")
    slurm_command("scontrol", "update", "partition=main", "state=up")
    print(f"{RATES * SEEDS:,} trials: oodcast {ours:.1f} s, stock launcher {theirs:.1f} s, {theirs / ours:.1f}x")


def survive(folder: Path) -> None:
    """Kill a random job now and then, run again until nothing is left, and check that no trial was made twice."""
    rng, kills, first_seen, started = random.Random(0), 0, {}, time.monotonic()
    for rounds in range(1, 100):
        run_sweep(folder, "estimators=[ac,doc,nuclear]", "cluster.pack_size=500")
        if not queue():
            break
        while queue():
            time.sleep(rng.uniform(10, 30))
            if (
                rounds < 3
                and (running := [job for job in queue("--states=running") if "_" in job])
                and rng.random() < 0.6
            ):
                kills += not subprocess.run(["scancel", "--signal=KILL", rng.choice(running)], check=False).returncode
        first_seen = {file: file.stat().st_mtime_ns for file in folder.glob("trials/*/*.h5")} | first_seen
    trials = load_results(folder).trials
    assert trials["trial"].nunique() == len(trials) == len(list(folder.glob("trials/*/train.h5"))) == RATES * SEEDS
    assert set(trials["status"]) == {"done"}
    assert first_seen == {file: file.stat().st_mtime_ns for file in folder.glob("trials/*/*.h5")}
    logs = "".join(log.read_text() for log in folder.glob("launches/*/logs/*.out"))
    again = sum(count - 1 for count in Counter(re.findall(r"trial (\w+) starts", logs)).values())
    assert again <= kills
    print(
        f"{len(trials):,} trials, each stored once, in {time.monotonic() - started:.0f} s and {rounds - 1} submissions"
    )
    print(f"{kills} jobs were killed, and {again} trials that they were in the middle of started again")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["submit", "survive"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if not re.search(r"ClusterName\s*= local$", slurm_command("scontrol", "show", "config"), re.M):
        sys.exit("This cancels every job of its cluster, so it runs only on the one that slurm-local.sh starts.")
    {"submit": submit, "survive": survive}[arguments.task](arguments.folder.resolve())
