"""`oodcast reduce`."""

import sys
from argparse import Namespace

from oodcast.harness.launch.status import failure_lines
from oodcast.harness.reduce.run import Reduced, reduce_run
from oodcast.harness.report.terminal import show
from oodcast.harness.report.views import alignment_view, counts_line, leaderboard_view
from oodcast.harness.store.run import Run


def reduce_and_show(run: Run) -> Reduced:
    reduced = reduce_run(run)
    show(alignment_view(reduced.tables))
    show(leaderboard_view(reduced.tables))
    print(f"\n{counts_line(reduced.tables)}", flush=True)
    for line in failure_lines(run, reduced.status):
        print(line, file=sys.stderr)
    for damage in reduced.damaged:
        print(f"{damage}. It is set aside, and the same `oodcast run` does its work again.", file=sys.stderr)
    print(f"Report: {run.report}")
    return reduced


def main(arguments: Namespace) -> int:
    return int(bool(reduce_and_show(Run(arguments.folder)).damaged))
