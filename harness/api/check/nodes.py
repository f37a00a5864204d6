"""Jobs on two nodes under Slurm: their result, their speed, a requeue and a hang."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from torch.nn.utils import get_total_norm

from oodcast.harness.api.check.findings import Finding, finished, judged, started
from oodcast.harness.errors import WorkFailed
from oodcast.harness.status.launches import launches
from oodcast.harness.status.queue import queued_jobs, slurm_command
from oodcast.harness.status.trials import read_status
from oodcast.harness.store import tensors
from oodcast.harness.store.records import read_summary
from oodcast.harness.store.run import Run

NET = f"{Path(__file__).with_name('net.py')}:Net"
STEPS = 200
TOLERANCE = 1e-3
"""Of the length of the weights."""
PAUSE_SECONDS = 2


class TwoNodes:
    """All four sweeps are queued at once, since each may have to wait for its nodes."""

    def __init__(self, home: Path, cluster: Sequence[str], *, quick: bool) -> None:
        self.home, self.hang_s = home, 15 if quick else 60
        timed = {"model": "lenet"} if quick else {"model": "wrn_16_10", "train.batch_size": 256}
        variants = json.dumps({"small": {"model": NET, "train.steps": STEPS}, "timed": timed})
        both = [f"search.variants={variants}", "cluster.pack_size=2"]
        self.sweeps = {
            "one_rank": [*cluster, *both, "cluster.nodes=1", "cluster.tasks_per_node=1"],
            "two_nodes": [*cluster, *both, "cluster.nodes=2"],
            "requeue": [*cluster, *self._held("requeue", hangs=False), "cluster.nodes=2"],
            "hang": [*cluster, *self._held("hang", hangs=True), "cluster.nodes=2", f"cluster.hang_s={self.hang_s}"],
        }
        self.runs: dict[str, Run] = {}
        self.released: dict[str, float] = {}
        """When each held training was let go."""
        self.hang_seconds, self.most_hang_seconds = 0.0, 2 * self.hang_s + 120

    def findings(self) -> Iterator[Finding]:
        try:
            for name, settings in self.sweeps.items():
                self.runs[name] = started(self.home / name, [*settings, "cluster.fast_gpu=false"])
            while self._attend():
                time.sleep(PAUSE_SECONDS)
        finally:
            for name in (name for run in self.runs.values() for name in _job_names(run)):
                slurm_command("scancel", f"--name={name}")
        checks: dict[str, Callable[[str], Finding]] = {
            "two nodes give one rank's weights": self._equal,
            "two nodes against one rank": self._scaling,
            "a requeued job resumes": self._requeue,
            "a hung rank ends its job": self._hang,
        }
        for subject, check in checks.items():
            try:
                yield check(subject)
            except WorkFailed as error:
                yield Finding(subject, "FAILED", str(error))

    def _gate(self, name: str) -> Path:
        return self.home / f"{name}-gate"

    def _held(self, name: str, *, hangs: bool) -> list[str]:
        self._gate(name).touch()
        options = json.dumps({"gate": str(self._gate(name)), "hangs": hangs})
        return [f"model={NET}", f"model.options={options}", f"train.steps={STEPS}"]

    def _attend(self) -> bool:
        """Let go the trainings that have reached their gates, and say whether any job is left."""
        for name in {"requeue", "hang"} - self.released.keys():
            if self.home / f"{name}-gate-reached" in self.home.iterdir():
                if name == "requeue":  # Slurm sends this signal shortly before the time limit.
                    slurm_command("scancel", "--signal=USR2", *_jobs(self.runs[name], "RUNNING"))
                self._gate(name).unlink()
                self.released[name] = time.monotonic()
        if "hang" in self.released and _jobs(self.runs["hang"], "RUNNING"):
            self.hang_seconds = time.monotonic() - self.released["hang"]
            if self.hang_seconds > self.most_hang_seconds:
                slurm_command("scancel", *_jobs(self.runs["hang"], "RUNNING"))
        for job in _jobs(self.runs["requeue"], "PENDING") if "requeue" in self.released else []:
            time.sleep(PAUSE_SECONDS)  # A job that is released sooner has its credential revoked.
            with suppress(WorkFailed):  # A site may forbid this. The job then starts after two minutes.
                slurm_command("scontrol", "update", f"job={job}", "StartTime=now")
        return any(read_status(run, run.plan()).live for run in self.runs.values())

    def _distance(self, first: str, second: str) -> float:
        runs = [finished(self.runs[name]) for name in (first, second)]
        one, other = (tensors.load(run.trial(run.plan().trials[0]).weights) for run in runs)
        names = [name for name in one if one[name].is_floating_point()]
        apart = get_total_norm([one[name] - other[name] for name in names])
        return float(apart / get_total_norm([one[name] for name in names]))

    def _equal(self, subject: str) -> Finding:
        distance = self._distance("one_rank", "two_nodes")
        return judged(subject, distance <= TOLERANCE, f"they differ by {distance:.1e} of their length")

    def _scaling(self, subject: str) -> Finding:
        runs = [finished(self.runs[name]) for name in ("one_rank", "two_nodes")]
        one, two = (read_summary(run.trial(run.plan().trials[1]).training) for run in runs)
        speed = one.step_seconds / two.step_seconds
        net = runs[0].plan().setups[1].model.name
        return Finding(subject, "measured", f"{two.ranks} ranks on {two.device} train {net} {speed:.2f} times as fast")

    def _requeue(self, subject: str) -> Finding:
        distance, logs = self._distance("two_nodes", "requeue"), self.runs["requeue"].path.glob("launches/*/logs/*.out")
        if not any(b"resumes at step" in log.read_bytes() for log in logs):
            return Finding(subject, "FAILED", "it did not go on from a checkpoint")
        return judged(subject, distance <= TOLERANCE, f"its weights differ by {distance:.1e} from an unbroken job's")

    def _hang(self, subject: str) -> Finding:
        run = self.runs["hang"]
        causes = [failure.cause for failure in read_status(run, run.plan()).failures.values()]
        if self.hang_seconds > self.most_hang_seconds:
            return Finding(subject, "FAILED", f"it was still running after {self.hang_seconds:.0f} s")
        if "hang" not in self.released or not any("hung" in cause for cause in causes):
            return Finding(subject, "FAILED", f"it ended for another reason: {', '.join(causes) or 'see its log'}")
        return Finding(subject, "passed", f"after {self.hang_seconds:.0f} s, with cluster.hang_s={self.hang_s}")


def _job_names(run: Run) -> list[str]:
    return [launch.claim.job_name for launch in read_status(run, run.plan()).live]


def _jobs(run: Run, state: str) -> list[str]:
    """Those of the run's trials, and not the reducer's."""
    (launch,) = launches(run)
    queued = queued_jobs([launch.claim.job_name]).get(launch.claim.job_name, {})
    return [job for job in launch.packs() if queued.get(job) == state]
