"""The record of each submission, which is also how two terminals avoid doubling work without a lock."""

import os
import re
import shutil
import socket
import time
import uuid
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import psutil

from oodcast.harness.code import digest
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.store.files import draft_of, read_json, write_bytes, write_json
from oodcast.harness.store.run import Run, load_plan, save_plan

HEARTBEAT_SECONDS = 120
"""A command on another host counts as gone when it has not touched its claim for this long."""


@dataclass(frozen=True)
class Owner:
    """The command that made a launch."""

    host: str
    pid: int
    started: float

    @classmethod
    def current(cls) -> Owner:
        return cls(socket.gethostname(), os.getpid(), psutil.Process().create_time())

    def process(self) -> psutil.Process | None:
        """The command, if it still runs on this host. The start time tells it from a later holder of its id."""
        try:
            found = psutil.Process(self.pid)
            same = self.host == socket.gethostname() and abs(found.create_time() - self.started) < 2
            return found if same and found.status() != psutil.STATUS_ZOMBIE else None
        except psutil.NoSuchProcess:
            return None


@dataclass(frozen=True)
class Failure:
    cause: str
    log: str
    """Relative to the run folder."""
    traceback: str = ""


@dataclass(frozen=True, kw_only=True)
class Claim:
    cluster: ClusterConfig
    job_name: str
    owner: Owner
    time: float
    requests: list[str]
    trials: list[str]
    command: str = "run"


@dataclass(frozen=True)
class Launch:
    path: Path

    @property
    def run(self) -> Run:
        return Run(self.path.parent.parent)

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @cached_property
    def claim(self) -> Claim:
        content = read_json(self.path / "claim.json", dict[str, Any])
        # Format 1 has the cluster's `kind` and `max_failures` at the top.
        return msgspec.convert({"cluster": content} | content, Claim)

    @cached_property
    def plan(self) -> Plan:
        """Its own copy, since a later command may replace the run's."""
        return load_plan(self.path / "plan.json")

    @property
    def on_slurm(self) -> bool:
        return self.claim.cluster.kind == "slurm"

    def log_of(self, job: str, rank: int = 0) -> str:
        return str((self.logs / f"{job}_{rank}_log.out").relative_to(self.run.path))

    def mark(self, name: str) -> None:
        """`closed` once the owner has no more to do, `cancelled`, and `alone` if no trials may share a GPU."""
        write_bytes(self.path / name, b"")

    def is_marked(self, name: str) -> bool:
        return (self.path / name).exists()

    def wave_file(self, pack: list[Trial]) -> Path:
        """It is there while the pack's job trains several trials together, and names them."""
        return self.path / f"wave-{pack[0].id}.json"

    def beat(self) -> None:
        (self.path / "claim.json").touch()

    def is_held(self) -> bool:
        """Whether the owner is still submitting, or running local jobs."""
        if self.is_marked("closed"):
            return False
        if self.claim.owner.host == socket.gethostname():
            return self.claim.owner.process() is not None
        return time.time() - (self.path / "claim.json").stat().st_mtime < HEARTBEAT_SECONDS

    def save_packs(self, packs: dict[str, list[Trial]]) -> None:
        write_json(self.path / "packs.json", {job: [trial.id for trial in pack] for job, pack in packs.items()})

    def packs(self) -> dict[str, list[str]]:
        """Trial ids by job id. Empty until the jobs are submitted."""
        return read_json(self.path / "packs.json", dict[str, list[str]]) if self.is_marked("packs.json") else {}

    def record_failure(self, trial: Trial, failure: Failure, *, may_halt: bool = True) -> None:
        """The first failure of a trial stands: the other ranks' errors only follow from it.

        The fault of one node must not halt the model on the others, so such failures each count as their own kind.
        """
        if trial.id not in self.failure_files():
            model = digest(self.plan.setups[trial.setup].label)
            name = f"{trial.id}-{model}-{digest(cause_kind(failure.cause) if may_halt else trial.id)}.json"
            write_json(self.path / "failures" / name, failure)

    def failure_files(self) -> dict[str, Path]:
        return {file.name.partition("-")[0]: file for file in self.path.glob("failures/*.json")}

    def failures(self) -> dict[str, Failure]:
        return {trial: read_json(file, Failure) for trial, file in self.failure_files().items()}

    def halted_models(self) -> set[str]:
        """The digests of the models that have failed in one way too often for their other trials to be tried."""
        counts = Counter(tuple(file.stem.split("-")[1:]) for file in self.failure_files().values())
        return {model for (model, _), count in counts.items() if count >= self.claim.cluster.max_failures}

    def is_open(self, trial: Trial) -> bool:
        """Whether this launch has yet to try the trial."""
        return not (
            self.run.is_done(self.plan, trial)
            or trial.id in self.failure_files()
            or digest(self.plan.setups[trial.setup].label) in self.halted_models()
        )


def cause_kind(cause: str) -> str:
    """A cause without the sizes, ids and paths that differ from one trial to the next."""
    return re.sub(r"\S*/\S+|\d+", "#", cause)


def launches(run: Run) -> list[Launch]:
    """Oldest first."""
    numbered = [file.parent for file in run.path.glob("launches/*/claim.json") if file.parent.name.isdecimal()]
    return [Launch(path) for path in sorted(numbered, key=lambda path: int(path.name))]


def claim(
    run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial], after: list[Launch], command: str
) -> Launch | None:
    """Take the number that follows the launches in `after`, or None if another command took it first.

    Renaming a folder onto one that has files fails, on NFS too.
    """
    token = uuid.uuid4().hex[:8]
    number = int(after[-1].path.name) + 1 if after else 1
    while (path := run.path / "launches" / str(number)).exists() and not (path / "claim.json").exists():
        number += 1  # Something other than a launch has this name.
    launch, draft = Launch(path), draft_of(path)
    record = Claim(
        cluster=cluster,
        job_name=f"{re.sub(r'[^A-Za-z0-9_.-]', '_', cluster.name)}-{token}",
        owner=Owner.current(),
        time=time.time(),
        requests=plan.requests,
        trials=[trial.id for trial in trials],
        command=command,
    )
    try:
        save_plan(draft / "plan.json", plan)
        write_json(draft / "claim.json", record)
        draft.rename(launch.path)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not launch.path.exists():
            raise
        return None
    return launch
