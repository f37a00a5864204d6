"""`oodcast cancel`."""

import time
from argparse import Namespace

from oodcast.harness.status.queue import slurm_command
from oodcast.harness.status.trials import read_status
from oodcast.harness.store.run import Run

WAIT_SECONDS = 30


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    plan = run.plan()
    before = read_status(run, plan)
    for launch in before.live:
        launch.mark("cancelled")  # A local launch's command watches for this.
        if launch.on_slurm:
            slurm_command("scancel", f"--name={launch.claim.job_name}")  # No other launch has this name.
    deadline = time.monotonic() + WAIT_SECONDS
    while read_status(run, plan).live and time.monotonic() < deadline:
        time.sleep(0.5)
    print(f"Cancelled the jobs of {len(before.queued):,} trials." if before.live else "This run has no jobs.")
    return 0
