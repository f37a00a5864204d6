"""What `run` and `score` share: choosing trials, starting them and ending with the tables."""

from pathlib import Path

from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import pack_size
from oodcast.harness.launch.local import share_machine
from oodcast.harness.launch.snapshot import take_snapshot
from oodcast.harness.launch.status import read_status, status_line
from oodcast.harness.launch.sweep import claim_what_is_left, start, wait_for_jobs
from oodcast.harness.plan.model import Plan, Trial
from oodcast.harness.store.run import Run


def carry_out(run: Run, plan: Plan, chosen: list[Trial], code: dict[Path, bytes], *, wait: bool) -> int:
    """Start what is left of the chosen trials, and give the exit status."""
    launch, claimed = claim_what_is_left(run, plan, chosen)
    if launch:
        start(launch, claimed, take_snapshot(run, code))
    status = read_status(run, plan)
    if status.live and not wait:
        print(f"{status_line(status)}\nFollow it with `oodcast status {run.path}`. The report will be {run.report}")
        return 0
    wait_for_jobs(run, plan)
    from oodcast.harness.commands.reduce import reduce_and_show

    reduced = reduce_and_show(run)
    return int(bool(reduced.damaged) or not all(run.is_done(plan, trial) for trial in chosen))


def jobs_line(run: Run, plan: Plan, trials: int) -> str:
    if plan.cluster["kind"] == "slurm":
        asked = ", ".join(f"{key}={value}" for key, value in slurm.resources(plan).items())
        return f"Slurm: {slurm.job_count(plan, trials, pack_size(run, plan)):,} jobs, each with {asked}"
    machine = share_machine(plan)
    each = f"ranks={plan.tasks_per_node}, threads={machine.threads}, device={'GPU' if machine.gpus else 'CPU'}"
    return f"This machine: {min(trials, machine.slots)} jobs, each with {each}"
