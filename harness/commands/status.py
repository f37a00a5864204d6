"""`oodcast status`."""

import json
from argparse import Namespace
from dataclasses import replace

from oodcast.harness.status.trials import failure_lines, read_status, status_line
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    status, command = read_status(run, run.plan()), "run"
    if status.launches and (last := status.launches[-1]).claim.command == "score":
        claimed = set(last.claim.trials)
        scoring = read_status(run, replace(last.plan, trials=[each for each in last.plan.trials if each.id in claimed]))
        if scoring.queued or scoring.failures:
            status, command = scoring, "score"
    if arguments.json:
        print(json.dumps(status.counts() | {"seconds_left": status.seconds_left, "failures": status.failure_groups()}))
        return 0
    print(status_line(status), *failure_lines(run, status), sep="\n")
    counts = status.counts()
    if idle := counts["total"] - counts["done"] - len(status.queued):
        print(f"No job is queued for {idle:,} of the trials. The same `oodcast {command}` takes them up.")
    return 0
