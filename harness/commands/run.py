"""`oodcast run`."""

import sys
from argparse import Namespace
from pathlib import Path

from oodcast.harness.commands.work import carry_out, jobs_line
from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import projection
from oodcast.harness.launch.pilot import run_pilot
from oodcast.harness.launch.snapshot import read_code, take_snapshot
from oodcast.harness.launch.status import read_status
from oodcast.harness.launch.sweep import left_to_start
from oodcast.harness.plan.compose import checked, compose_sweep
from oodcast.harness.plan.filters import matching
from oodcast.harness.plan.final import finalists
from oodcast.harness.plan.model import Plan
from oodcast.harness.plan.outline import outline
from oodcast.harness.store.run import Run, save_plan


def main(arguments: Namespace) -> int:
    name = Path(arguments.sweep).stem
    run = Run(arguments.out or Path("runs", name).resolve())
    run.check_usable()
    config = compose_sweep(arguments.sweep, arguments.overrides)
    on_slurm = checked(config).cluster.kind == "slurm"
    if on_slurm and not arguments.dry_run:
        slurm.check_slurm(run)
    # Only now torch, so that a mistyped key is answered at once.
    from oodcast.harness.plan.build import make_plan
    from oodcast.harness.store.labels import save_labels

    plan, loader = make_plan(name, config, run, download=not arguments.dry_run)
    plan = with_scored_rows(plan, run)
    code, chosen = read_code(plan), matching(plan, arguments.only)
    left = left_to_start(read_status(run, plan), chosen)
    for warning in dict.fromkeys(loader.warnings):
        print(f"Warning: {warning}", file=sys.stderr)
    print(*outline(plan, left, loader.cache_bytes()), jobs_line(run, plan, len(left)), sep="\n", flush=True)
    if arguments.dry_run:
        return 0

    save_plan(run.plan_file, plan)
    save_labels(run, loader.sets.values())
    if left or arguments.pilot:
        loader.save(run.cache(plan.store))
    del loader
    if arguments.pilot:
        run_pilot(run, plan, take_snapshot(run, code))
        print(*projection(run, plan, left), jobs_line(run, plan, len(left)), sep="\n")
        print("Nothing else has started. Run again without --pilot for that.")
        return 0
    status = carry_out(run, plan, chosen, code, wait=arguments.wait or not on_slurm)
    if {trial.id for trial in finalists(run, plan)} - {trial.parent for trial in plan.trials}:
        return max(status, main(arguments))
    if plan.final and any(not (trial.parent or run.is_done(plan, trial)) for trial in plan.trials):
        print("Once the search has ended, the same command trains the final nets.")
    return status


def with_scored_rows(plan: Plan, run: Run) -> Plan:
    """Rows that `oodcast score` added stay in the run, until the sweep itself has one of that name."""
    if not run.plan_file.exists():
        return plan
    from oodcast.harness.plan.estimators import as_of_now, scoring_version

    names = {info.name for info in plan.estimators}
    added = [as_of_now(info) for info in run.plan().estimators if info.added and info.name not in names]
    return plan.with_estimators(plan.estimators + added, scoring_version())
