"""Asking Slurm. Only squeue is trusted for a job's state: sacct may be absent, or know an older job by its id."""

import os
import shutil
import subprocess

from oodcast.harness.errors import WorkFailed


def slurm_command(*arguments: str) -> str:
    # SQUEUE_STATES and the like in a user's profile would filter the answer.
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))
    }
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise WorkFailed(f"{arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout


def queued_jobs(names: list[str]) -> dict[str, dict[str, str]]:
    """For each job name in the queue, the state of each job by id. A machine without Slurm has none."""
    jobs: dict[str, dict[str, str]] = {}
    if names and shutil.which("squeue"):
        listing = slurm_command(
            "squeue", "--all", "--noheader", "--array", "--format=%j %i %T", f"--name={','.join(names)}"
        )
        for name, job, state in map(str.split, listing.splitlines()):
            jobs.setdefault(name, {})[job] = state
    return jobs
