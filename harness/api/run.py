"""Planning a sweep, and doing what is left of it."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from oodcast.harness.api.work import Finished, carry_out, cost_lines, jobs_line
from oodcast.harness.errors import BadInput
from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import projection
from oodcast.harness.launch.pilot import run_pilot
from oodcast.harness.launch.snapshot import read_code, take_snapshot
from oodcast.harness.launch.sweep import left_to_start
from oodcast.harness.plan.compose import checked, compose_sweep
from oodcast.harness.plan.final import finalists
from oodcast.harness.plan.outline import outline
from oodcast.harness.spec.filters import matching
from oodcast.harness.spec.plan import Plan
from oodcast.harness.status.trials import read_status
from oodcast.harness.store.run import Run


def run_sweep(
    sweep: str,
    overrides: Sequence[str],
    out: Path | None,
    *,
    only: Sequence[str],
    dry_run: bool,
    wait: bool,
    pilot: bool,
    check: Callable[[Plan], None] | None = None,
) -> Finished | None:
    """None if there are no tables yet: after a dry run, a pilot or a submission.

    `check` may refuse the plan before anything is written.
    """
    name = Path(sweep).stem
    run = Run(out or Path("runs", name).resolve())
    run.check_usable()
    run.check_links()
    config = compose_sweep(sweep, overrides)
    _, cluster = checked(config)
    if cluster.kind == "slurm" and not dry_run:
        slurm.check_slurm(run)
    # These load torch. They come only now, so that a mistyped key is answered at once.
    from oodcast.harness.plan.build import make_plan
    from oodcast.harness.plan.checks import check_cluster
    from oodcast.harness.store.labels import save_labels

    plan, loader = make_plan(name, config, run, download=not dry_run)
    check_cluster(plan, cluster)
    if check:
        check(plan)
    code, chosen = read_code(plan), matching(plan, only)
    left = left_to_start(read_status(run, plan), chosen)
    for warning in [*plan.warnings, *_displaced_work(run, plan)]:
        print(f"Warning: {warning}", file=sys.stderr)
    print(
        *outline(plan, left, loader.cache_bytes()),
        *loader.checked,
        jobs_line(run, plan, cluster, left),
        sep="\n",
        flush=True,
    )
    if dry_run:
        print(*cost_lines(run, plan, cluster, left), sep="\n")
        return None

    run.save(plan, cluster)
    save_labels(run, loader.sets.values())
    if left or pilot:
        loader.save()
    del loader
    if pilot:
        run_pilot(run, plan, cluster, take_snapshot(run, code))
        print(*projection(run, plan, cluster, left), jobs_line(run, plan, cluster, left), sep="\n")
        print("Nothing else has started. Run again without --pilot for that.")
        return None
    finished = carry_out(run, plan, cluster, chosen, code, "run", wait)
    if {trial.id for trial in finalists(run, plan)} - {trial.parent for trial in plan.trials}:
        return run_sweep(sweep, overrides, run.path, only=only, dry_run=False, wait=wait, pilot=False)
    if plan.config.search.final and any(not (trial.parent or run.is_done(plan, trial)) for trial in plan.trials):
        print("Once the search has ended, the same command trains the final nets.")
    return finished


def _displaced_work(run: Run, plan: Plan) -> list[str]:
    """The tables describe one plan. Refuse another sweep, and warn when a changed one leaves finished trials out."""
    if not run.plan_file.exists():
        return []
    earlier, planned = run.plan(), {trial.id for trial in plan.trials}
    dropped = [trial for trial in earlier.trials if trial.id not in planned and run.trial(trial).path.exists()]
    if not dropped or earlier.name == "train":
        return []
    if earlier.name != plan.name and not any(trial.id in planned for trial in earlier.trials):
        raise BadInput(f"--out: {run.path} holds the sweep {earlier.name}. Give {plan.name} a folder of its own")
    return [
        f"{len(dropped):,} trials of the sweep {earlier.name} in this folder are not in this plan, "
        "and leave the tables. They stay on disk"
    ]
