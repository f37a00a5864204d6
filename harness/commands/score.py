"""`oodcast score`."""

from argparse import Namespace

from oodcast.harness.api.score import score_run
from oodcast.harness.commands.run import conclude


def main(arguments: Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("only", "dry_run", "wait")}
    what = arguments.folder, arguments.estimator, arguments.overrides, arguments.out
    return conclude(score_run(*what, targets=arguments.target, **options))
