"""The state of every trial, from the run's own files and squeue."""

import shutil
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from oodcast.harness.code import digest
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.status.launches import Failure, Launch, cause_kind, launches
from oodcast.harness.status.queue import queued_jobs
from oodcast.harness.store.run import Run

STATES = ("done", "failed", "running", "pending")
LOST = "its job ended first: killed, out of memory or time, or on a node that failed"


@dataclass
class Status:
    launches: list[Launch]
    live: list[Launch] = field(default_factory=list)
    states: dict[str, str] = field(default_factory=dict)
    """One of `STATES`, by trial id."""
    queued: set[str] = field(default_factory=set)
    """The unfinished trials that a live job will come to."""
    failures: dict[str, Failure] = field(default_factory=dict)
    seconds_left: float | None = None

    def counts(self) -> dict[str, int]:
        counts = Counter(self.states.values())
        return {"total": len(self.states)} | {state: counts[state] for state in STATES}

    def failure_groups(self) -> list[dict[str, Any]]:
        """Failures of one cause together, the commonest first."""
        groups: dict[str, dict[str, Any]] = {}
        for trial, failure in self.failures.items():
            first = {"cause": failure.cause, "log": failure.log, "trials": []}
            groups.setdefault(cause_kind(failure.cause), first)["trials"].append(trial)
        return sorted(groups.values(), key=lambda group: -len(group["trials"]))


def read_status(run: Run, plan: Plan) -> Status:
    # Jobs are looked at before files. The other way round, a job that ends in between would seem lost.
    status = Status(launches(run))
    held = {launch for launch in status.launches if launch.is_held()}
    queue = queued_jobs([each.claim.job_name for each in status.launches if each.on_slurm])
    status.live = [launch for launch in status.launches if launch in held or launch.claim.job_name in queue]
    status.states = {trial.id: "done" if run.is_done(plan, trial) else "pending" for trial in plan.trials}
    unfinished = {trial.id: trial for trial in plan.trials if status.states[trial.id] != "done"}
    for launch in reversed(status.launches):
        # A trial belongs to the last launch that claimed it.
        own = {name: unfinished.pop(name) for name in launch.claim.trials if name in unfinished}
        jobs = queue.get(launch.claim.job_name, {})
        if own and (launch in status.live or launch.claim.requests == plan.requests):
            _place(status, plan, launch, own, jobs, launch in held)
    status.states |= dict.fromkeys(status.failures, "failed")
    status.seconds_left = _seconds_left(status)
    return status


def _place(status: Status, plan: Plan, launch: Launch, own: dict[str, Trial], jobs: dict[str, str], held: bool) -> None:
    failures, halted = launch.failures(), launch.halted_models()
    halts = Failure(f"not started, after {launch.claim.cluster.max_failures} failures of one cause in its model", "")
    for name, trial in list(own.items()):
        if name in failures or (halted and digest(plan.setups[trial.setup].label) in halted):
            status.failures[name] = failures.get(name, halts)
            del own[name]
    packs = launch.packs()
    if not packs and (held or jobs):
        status.queued.update(own)
    lost: dict[str, str] = {}
    for job, pack in packs.items():
        waiting = [name for name in pack if name in own]
        state = jobs.get(job) if launch.on_slurm else "RUNNING" if held else None
        if state:
            status.queued.update(waiting)
            status.states |= dict.fromkeys(waiting[:1] if state == "RUNNING" else [], "running")
        elif launch.on_slurm and not launch.is_marked("cancelled"):
            lost |= dict.fromkeys(waiting, job)
    for name, job in lost.items():
        if name not in status.queued:  # A trial whose scoring is spread has several jobs.
            status.failures[name] = Failure(_why_lost(launch, own[name]), launch.log_of(job))


def _why_lost(launch: Launch, trial: Trial) -> str:
    if damaged := next(launch.run.trial(trial).path.glob("*.damaged"), None):
        return f"{damaged} was damaged, and is set aside"
    # On a full disk a job cannot even record its failure.
    return "no space is left on the run folder's disk" if shutil.disk_usage(launch.path).free < 2**20 else LOST


def _seconds_left(status: Status) -> float | None:
    """From the rate at which the live launches have got through their trials."""
    claimed = {name for launch in status.live for name in launch.claim.trials if name in status.states}
    if not status.queued or not (finished := len(claimed - status.queued)):
        return None
    elapsed: float = time.time() - min(launch.claim.time for launch in status.live)
    return elapsed * len(status.queued) / finished


def status_line(status: Status) -> str:
    line = "{done:,} of {total:,} trials done, {failed:,} failed, {running:,} running, {pending:,} pending"
    left = f"; about {timedelta(seconds=round(status.seconds_left))} left" if status.seconds_left else ""
    return line.format(**status.counts()) + left


def failure_lines(run: Run, status: Status) -> list[str]:
    lines = []
    for group in status.failure_groups():
        lines.append(f"{len(group['trials']):,} failed: {group['cause']}")
        if group["log"]:
            lines.append(f"    log: {run.path / group['log']}")
    return lines
