"""Jobs on this machine, through submitit's local executor."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import submitit
from submitit.core.utils import environment_variables

from oodcast.harness.errors import BadInput
from oodcast.harness.launch.job import Order, run_pack
from oodcast.harness.launch.packs import split_into_packs
from oodcast.harness.launch.snapshot import job_environment
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.launches import Failure, Launch

NO_LIMIT_MINUTES = 10**7


@dataclass(frozen=True)
class Machine:
    slots: int
    """Jobs at once."""
    threads: int
    """For each rank."""
    gpus: list[str]
    """As CUDA_VISIBLE_DEVICES names them."""


def share_machine(plan: Plan, cluster: ClusterConfig) -> Machine:
    """The thread count follows from the whole plan and not from what is left, since it affects rounding."""
    import torch
    from joblib import cpu_count  # It knows of CPU affinity and of a container's quota.

    ranks, cores = cluster.ranks_per_node, cpu_count()
    count = 0 if cluster.gpus_per_node == 0 else torch.cuda.device_count()
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    if (cluster.gpus_per_node or 0) > count or 0 < count < ranks:
        raise BadInput(f"cluster: a trial would take {cluster.gpus_per_node or ranks} GPUs, and there are {count}")
    room = min(cores // (ranks * (cluster.cpus_per_task or 1)), count // ranks if gpus else cores)
    slots = max(1, min(room, cluster.array_parallelism, len(plan.trials)))
    return Machine(slots, cluster.cpus_per_task or max(1, cores // (slots * ranks)), gpus)


class LocalJobs:
    """One job for each slot. A job that dies costs the trial that it was on, and the rest of its pack starts again."""

    def __init__(self, launch: Launch, trials: list[Trial], snapshot: Path) -> None:
        self.launch, self.snapshot, self.machine = launch, snapshot, share_machine(launch.plan, launch.claim.cluster)
        self.packs = split_into_packs(launch.plan, trials, self.machine.slots)
        self.jobs: dict[int, submitit.Job[Any]] = {}
        self.failures_at_start: dict[int, int] = {}
        self.tasks_seen: dict[int, int] = {}

    def start(self) -> None:
        for slot in range(len(self.packs)):
            self._submit(slot)
        self.launch.save_packs({job.job_id: self.packs[slot] for slot, job in self.jobs.items()})

    def poll(self) -> bool:
        """Whether any job is left."""
        self.launch.beat()
        for slot, job in list(self.jobs.items()):
            if not job.done():
                self._end_if_a_rank_died(slot, job)
                continue
            del self.jobs[slot]
            if left := next(filter(self.launch.is_open, self.packs[slot]), None):
                in_wave = self.launch.wave_file(self.packs[slot]).exists()
                if self._failures(slot) == self.failures_at_start[slot] and not in_wave:
                    cause = "its process died: killed, perhaps for lack of memory, or crashed"
                    self.launch.record_failure(left, Failure(cause, self.launch.log_of(job.job_id)))
                if any(map(self.launch.is_open, self.packs[slot])):
                    self._submit(slot)
        return bool(self.jobs)

    def stop(self) -> None:
        """Give the jobs a moment to save a checkpoint, then end them."""
        tasks = [task for job in self.jobs.values() for task in _tasks(job)]
        for task in tasks:
            with suppress(psutil.NoSuchProcess):
                task.terminate()
        deadline = time.monotonic() + 10
        while any(map(_tasks, self.jobs.values())) and time.monotonic() < deadline:
            time.sleep(0.05)
        for job in self.jobs.values():
            _kill(job)

    def _submit(self, slot: int) -> None:
        ranks = self.launch.claim.cluster.ranks_per_node
        executor = submitit.LocalExecutor(self.launch.logs)
        executor.update_parameters(timeout_min=NO_LIMIT_MINUTES, tasks_per_node=ranks, stderr_to_stdout=True)
        gpus = self.machine.gpus[slot * ranks : (slot + 1) * ranks]
        order = Order(self.launch.path, self.snapshot, [trial.id for trial in self.packs[slot]], self.machine.threads)
        self.failures_at_start[slot], self.tasks_seen[slot] = self._failures(slot), 0
        with environment_variables(**job_environment(self.snapshot, os.environ.get("PYTHONPATH", ""))):
            # The job inherits this. On Ctrl-C, submitit would kill the ranks before they can save a checkpoint.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                self.jobs[slot] = executor.submit(run_on_gpus, order, gpus)
            finally:
                signal.signal(signal.SIGINT, handler)

    def _failures(self, slot: int) -> int:
        return len(self.launch.failure_files().keys() & {trial.id for trial in self.packs[slot]})

    def _end_if_a_rank_died(self, slot: int, job: submitit.Job[Any]) -> None:
        """NCCL would wait for the missing rank for hours."""
        tasks = _tasks(job)
        if len(tasks) < self.tasks_seen[slot]:
            _kill(job)
        self.tasks_seen[slot] = len(tasks)


def run_on_gpus(order: Order, gpus: list[str]) -> None:
    # submitit can only count GPUs from 0, which would overrule the user's own CUDA_VISIBLE_DEVICES.
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    run_pack(order)


def _tasks(job: submitit.Job[Any]) -> list[psutil.Process]:
    """The ranks of a job that is still ours. Its id is that of their parent process."""
    with suppress(psutil.NoSuchProcess):
        if not job.done():
            return [
                task for task in psutil.Process(int(job.job_id)).children() if task.status() != psutil.STATUS_ZOMBIE
            ]
    return []


def _kill(job: submitit.Job[Any]) -> None:
    for task in _tasks(job):
        with suppress(psutil.NoSuchProcess):
            task.kill()
