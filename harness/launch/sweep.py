"""Starting what is left of a plan, and following it."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import pack_size
from oodcast.harness.launch.local import LocalJobs
from oodcast.harness.report.terminal import ProgressDisplay
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.launches import Launch, claim
from oodcast.harness.status.trials import Status, read_status
from oodcast.harness.store.run import Run


def left_to_start(status: Status, trials: list[Trial]) -> list[Trial]:
    """Trials that failed before go last, so that they cannot halt the others again."""
    left = [trial for trial in trials if status.states[trial.id] != "done" and trial.id not in status.queued]
    tried = {name for launch in status.launches for name in launch.failure_files()}
    return sorted(left, key=lambda trial: trial.id in tried)


def claim_what_is_left(
    run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial], command: str = "run"
) -> tuple[Launch | None, list[Trial]]:
    while True:
        status = read_status(run, plan)
        if not (left := left_to_start(status, trials)):
            return None, []
        if launch := claim(run, plan, cluster, left, status.launches, command):
            return launch, left


def job_counts(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> tuple[int, int]:
    """Under Slurm: the number of packs, and of the jobs that share each one's costly scores."""
    from oodcast.harness.launch.arithmetic import Arithmetic  # It loads torch.

    packs = slurm.job_count(cluster, len(trials), pack_size(run, plan, cluster))
    return packs, Arithmetic(run, plan, cluster).scoring_jobs(trials, packs)


def start(launch: Launch, trials: list[Trial], snapshot: Path) -> None:
    """Queue the jobs under Slurm, or run them here to their end."""
    run, plan, cluster = launch.run, launch.plan, launch.claim.cluster
    try:
        if cluster.kind == "slurm":
            notes = slurm.submit(launch, trials, snapshot, *job_counts(run, plan, cluster, trials))
            print(
                f"Submitted {len(trials):,} trials in {len(launch.packs()):,} jobs.",
                *notes,
                sep="\n",
                flush=True,
            )
            return
        jobs = LocalJobs(launch, trials, snapshot)
        try:
            jobs.start()
            follow(run, plan, lambda _: not launch.is_marked("cancelled") and jobs.poll(), pause=0.2)
        finally:
            jobs.stop()
    finally:
        try:
            launch.mark("closed")
        except OSError as error:  # The launch closes with this process anyway, and the first error matters more.
            print(f"oodcast: {error}", file=sys.stderr)


def wait_for_jobs(run: Run, plan: Plan) -> None:
    follow(run, plan, lambda status: bool(status.live), pause=2)


def follow(run: Run, plan: Plan, goes_on: Callable[[Status], bool], pause: float) -> None:
    display = ProgressDisplay()
    with display.bar:
        while True:
            started = time.monotonic()
            status = read_status(run, plan)
            if not goes_on(status):
                return
            display.update(status)
            # Watching takes at most a fiftieth of one core, however large the sweep.
            time.sleep(max(pause, 50 * (time.monotonic() - started)))
