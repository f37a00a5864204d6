"""What runs inside a job. It imports torch only once it is ready for signals."""

import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from submitit import JobEnvironment

from oodcast.harness.errors import DEVICE_ERROR, UnusableGpu, describe
from oodcast.harness.launch.snapshot import from_snapshot
from oodcast.harness.runtime.stop import Interrupted, Stop
from oodcast.harness.spec.plan import WHOLE, Share, Trial
from oodcast.harness.status.launches import Failure, Launch

if TYPE_CHECKING:
    from oodcast.harness.launch.pulse import Pulse
    from oodcast.harness.runtime.context import Context

HUNG_GRACE_SECONDS = 3
"""In this time the other ranks also notice the hang, and print where they stand."""


@dataclass(frozen=True)
class Order:
    """What a job is sent."""

    launch: Path
    snapshot: Path
    trials: list[str]
    threads: int | None = None
    """Local jobs are told. Under Slurm a job has as many as it was given CPUs."""
    share: Share = WHOLE


def run_pack(order: Order) -> None:
    Job(order).run()


class Job:
    def __init__(self, order: Order) -> None:
        self.order, self.launch = order, Launch(order.launch)
        self.environment = JobEnvironment()
        self.stop, self.signals, self.started = Stop(), set[int](), time.monotonic()
        # These replace submitit's handlers, which record a preempted job as failed and ignore SIGTERM.
        for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        by_id = {trial.id: trial for trial in self.launch.plan.trials}
        self.trials = [by_id[name] for name in order.trials]
        self.current = self.trials[0]
        self.pulse: Pulse | None = None
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def open_context(self) -> Context:
        given = os.environ.get("SLURM_CPUS_PER_TASK") or self.launch.claim.cluster.cpus_per_gpu
        threads = str(self.order.threads or given or 1)
        os.environ.update(OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads)
        from oodcast.harness.launch.pulse import Pulse
        from oodcast.harness.launch.rendezvous import join_ranks
        from oodcast.harness.runtime.context import Context

        run, plan = self.launch.run, from_snapshot(self.launch.plan, self.order.snapshot)
        ranks, store = join_ranks(self.environment, self.launch.path)
        if store:
            self.pulse = Pulse(store, self.stop)
        print(f"rank {ranks.rank} of {ranks.size} on {ranks.device}, {threads} threads", flush=True)
        fast_gpu = self.launch.claim.cluster.fast_gpu and ranks.device.type == "cuda"
        return Context(run=run, plan=plan, ranks=ranks, stop=self.stop, fast_gpu=fast_gpu)

    def run(self) -> None:
        try:
            context = self.open_context()
        except UnusableGpu as error:
            for trial in filter(self.launch.is_open, self.trials):
                self._fail(trial, str(error), of_the_node=True)
            self._leave(1, requeue=False)
        from oodcast.harness.launch.waves import Waves
        from oodcast.harness.launch.work import work_on

        failed, waves = False, Waves(context, self.launch, self.trials, self.order.share)
        for trial in self.trials:
            self.current = trial
            try:
                model = waves.model_of(trial)
                if context.ranks.on_rank_zero(partial(self.launch.is_open, trial)):
                    print(f"trial {trial.id} starts", flush=True)
                    work_on(context, trial, model, self.order.share)
            except (Exception, SystemExit, Interrupted) as error:
                if isinstance(error, Interrupted) or self.stop.asked:
                    self.stop.asked = True
                    self.watcher.join()  # The watcher ends the process.
                if waves.under_way:
                    traceback.print_exc()
                    self._leave(1, requeue=True)
                failed = True
                self._fail(trial, describe(error), traceback.format_exc())
                # The other ranks may be waiting for this one, and a CUDA error spoils the whole process.
                if context.ranks.size > 1 or DEVICE_ERROR.search(describe(error)):
                    self._leave_after_failure(1)
        context.ranks.gather(None)
        self._leave(int(failed), requeue=False)

    def _fail(self, trial: Trial, cause: str, details: str = "", *, of_the_node: bool = False) -> None:
        """Only the job that has the whole trial decides that it has failed. That job comes after any shares."""
        print(f"trial {trial.id} failed: {cause}\n{details}", file=sys.stderr, flush=True)
        if self.order.share.is_whole:
            log = self.launch.log_of(self.environment.job_id, self.environment.global_rank)
            self.launch.record_failure(trial, Failure(cause, log, details), may_halt=not of_the_node)

    def _leave_after_failure(self, status: int) -> NoReturn:
        """A share is not requeued, since it would meet the same failure again."""
        self._leave(status, requeue=self.order.share.is_whole and any(map(self.launch.is_open, self.trials)))

    def _on_signal(self, number: int, _: object) -> None:
        self.signals.add(number)
        self.stop.asked = True

    def _watch(self) -> None:
        """End the job when it is asked to, or when the command that runs it locally is gone."""
        while not self.stop.asked:
            time.sleep(0.1)
            if not self.launch.on_slurm and self.launch.claim.owner.process() is None:
                os._exit(1)
            if self.pulse and self.pulse.quiet_seconds > self.launch.claim.cluster.hang_s:
                self._leave_as_hung()
        cluster = self.launch.claim.cluster
        self.stop.unsaved_work.acquire(timeout=max(5, cluster.signal_delay / 2))
        with suppress(OSError):
            self.launch.wave_file(self.trials).unlink()  # No trial of the wave is to blame.
        if self.environment.global_rank:
            self._leave(0, requeue=False)
        # With SIGTERM the job is being cancelled or preempted, which only the batch script can tell apart.
        if self.signals != {signal.SIGUSR2}:
            if any(map(self.launch.is_open, self.trials)):
                self._tell_batch_script("terminated")
            self._leave(0, requeue=False)
        limit = cluster.timeout_min * 60 - cluster.signal_delay
        if not self.stop.progressed and time.monotonic() - self.started > max(limit - 90, limit / 4):
            self._fail_under_way("the time limit came before any work could be saved: raise cluster.timeout_min")
            self._leave_after_failure(0)
        self._leave(0, requeue=any(map(self.launch.is_open, self.trials)))

    def _fail_under_way(self, cause: str) -> None:
        """A job that is still starting up has not yet passed the trials that are done."""
        for trial in [each for each in self.trials[self.trials.index(self.current) :] if self.launch.is_open(each)][:1]:
            self._fail(trial, cause)

    def _leave_as_hung(self) -> NoReturn:
        faulthandler.dump_traceback()
        if self.launch.is_open(self.current):
            seconds = self.launch.claim.cluster.hang_s
            self._fail(
                self.current, f"a rank hung: none has moved for {seconds} s (cluster.hang_s). The logs show where"
            )
        time.sleep(HUNG_GRACE_SECONDS)
        self._leave_after_failure(1)

    def _leave(self, status: int, *, requeue: bool) -> NoReturn:
        """End at once, with no wait for threads, other ranks or a result that nobody reads."""
        with suppress(OSError):
            sys.stdout.flush()
        if requeue:
            self._tell_batch_script("requeue")
        os._exit(status)

    def _tell_batch_script(self, event: str) -> None:
        """It does the requeueing, because a job in a container has no scontrol."""
        if self.launch.on_slurm:
            with suppress(OSError):
                (self.launch.path / f"{event}-{os.environ['SLURM_JOB_ID']}").write_text(self.environment.job_id)
