"""What `run` and `score` share: starting trials, and ending with the tables."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import projection
from oodcast.harness.launch.local import share_machine
from oodcast.harness.launch.snapshot import take_snapshot
from oodcast.harness.launch.sweep import claim_what_is_left, job_counts, start, wait_for_jobs
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.trials import read_status, status_line
from oodcast.harness.store.run import Run

if TYPE_CHECKING:
    from oodcast.harness.reduce.run import Reduced


class Finished(NamedTuple):
    run: Run
    reduced: Reduced
    page: Path
    succeeded: bool


def carry_out(
    run: Run, plan: Plan, cluster: ClusterConfig, chosen: list[Trial], code: dict[Path, bytes], command: str, wait: bool
) -> Finished | None:
    """Start what is left of the chosen trials. None if their jobs are still queued."""
    launch, claimed = claim_what_is_left(run, plan, cluster, chosen, command)
    if launch:
        start(launch, claimed, take_snapshot(run, code))
    status = read_status(run, plan)
    if status.live and cluster.kind == "slurm" and not wait:
        print(f"{status_line(status)}\nFollow it with `oodcast status {run.path}`. The report will be {run.report}")
        return None
    wait_for_jobs(run, plan)
    from oodcast.harness.report.files import reduce_run  # pandas is slow to import, and a submission does without it.

    reduced, page = reduce_run(run)
    succeeded = not reduced.damaged and all(run.is_done(plan, trial) for trial in chosen)
    return Finished(run, replace(reduced, status=read_status(run, plan)), page, succeeded)


def cost_lines(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> list[str]:
    """From the pilot, if there has been one."""
    from oodcast.harness.launch.arithmetic import Arithmetic  # It loads torch.

    return projection(run, plan, cluster, trials) or Arithmetic(run, plan, cluster).lines(trials)


def jobs_line(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> str:
    if cluster.kind == "slurm":
        asked = ", ".join(f"{key}={value}" for key, value in slurm.resources(cluster).items())
        packs, shares = job_counts(run, plan, cluster, trials)
        spread = f" Before each, one job trains and {shares} share the costly scores." if shares > 1 else ""
        return f"Slurm: {packs:,} jobs, each with {asked}" + (f".{spread}" if spread else "")
    machine = share_machine(plan, cluster)
    each = f"ranks={cluster.ranks}, threads={machine.threads}, device={'GPU' if machine.gpus else 'CPU'}"
    return f"This machine: {min(len(trials), machine.slots)} jobs, each with {each}"
