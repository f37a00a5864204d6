"""`oodcast run`."""

from argparse import Namespace

from oodcast.harness.api.run import run_sweep
from oodcast.harness.api.work import Finished


def main(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("only", "dry_run", "wait", "pilot")}
    return conclude(run_sweep(arguments.sweep, arguments.overrides, arguments.out, **options))


def conclude(finished: Finished | None) -> int:
    """Print the tables, if there are any yet, and give the exit status."""
    if finished is None:
        return 0
    from oodcast.harness.commands.reduce import show_reduced  # It loads pandas.

    show_reduced(finished.run, finished.reduced, finished.page)
    return 0 if finished.succeeded else 1
