"""`oodcast status`."""

import json
from argparse import Namespace

from oodcast.harness.launch.status import failure_lines, read_status, status_line
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    status = read_status(run, run.plan())
    if arguments.json:
        print(json.dumps(status.counts() | {"seconds_left": status.seconds_left, "failures": status.failure_groups()}))
        return 0
    print(status_line(status), *failure_lines(run, status), sep="\n")
    counts = status.counts()
    if idle := counts["total"] - counts["done"] - len(status.queued):
        print(f"No job is queued for {idle:,} of the trials. The same `oodcast run` takes them up.")
    return 0
