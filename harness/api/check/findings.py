"""What a check finds, and how it runs its small sweeps."""

from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Literal, NamedTuple

from oodcast.harness.api.run import run_sweep
from oodcast.harness.errors import WorkFailed
from oodcast.harness.plan.compose import SWEEPS
from oodcast.harness.status.trials import failure_lines, read_status
from oodcast.harness.store.run import Run

SWEEP = str(SWEEPS / "_check.yaml")


class Finding(NamedTuple):
    subject: str
    verdict: Literal["passed", "FAILED", "skipped", "measured"]
    detail: str


def judged(subject: str, passed: bool, detail: str) -> Finding:
    return Finding(subject, "passed" if passed else "FAILED", detail)


def started(out: Path, settings: Sequence[str], sweep: str = SWEEP) -> Run:
    """A local sweep has ended by then, and one under Slurm is queued. What it prints goes to a log beside it."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.with_suffix(".log").open("w", encoding="utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        run_sweep(sweep, settings, out, only=[], dry_run=False, wait=False, pilot=False)
    return Run(out)


def finished(run: Run) -> Run:
    status = read_status(run, run.plan())
    if set(status.states.values()) != {"done"}:
        raise WorkFailed(" ".join(line.strip() for line in failure_lines(run, status)) or f"{run.path} did not finish")
    return run
