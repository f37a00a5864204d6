"""`oodcast run`."""

import sys
from argparse import Namespace
from pathlib import Path

from oodcast.harness.code import short_name
from oodcast.harness.errors import BadInput
from oodcast.harness.launch import slurm
from oodcast.harness.launch.costs import pack_size, projection
from oodcast.harness.launch.local import share_machine
from oodcast.harness.launch.pilot import run_pilot
from oodcast.harness.launch.snapshot import read_code, take_snapshot
from oodcast.harness.launch.status import read_status, status_line
from oodcast.harness.launch.sweep import claim_what_is_left, left_to_start, start, wait_for_jobs
from oodcast.harness.plan.compose import checked, compose_sweep, parse_value
from oodcast.harness.plan.model import Plan, Trial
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
    from oodcast.harness.store.tensors import cache_sets

    prepared = make_plan(name, config, download=not arguments.dry_run)
    plan, code = prepared.plan, read_code(prepared.plan)
    chosen = _matching(plan, arguments.only)
    left = left_to_start(read_status(run, plan), chosen)
    for warning in prepared.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    cache_bytes = sum(images.images.nbytes for images in prepared.sets.values())
    print(*outline(plan, left, cache_bytes), _jobs_line(run, plan, len(left)), sep="\n", flush=True)
    if arguments.dry_run:
        return 0

    save_plan(run.plan_file, plan)
    cache_sets(run.cache(plan), prepared.sets.values() if left or arguments.pilot else [])
    del prepared
    if arguments.pilot:
        run_pilot(run, plan, take_snapshot(run, code))
        print(*projection(run, plan, left), _jobs_line(run, plan, len(left)), sep="\n")
        print("Nothing else has started. Run again without --pilot for that.")
        return 0
    launch, claimed = claim_what_is_left(run, plan, chosen)
    if launch:
        start(launch, claimed, take_snapshot(run, code))
    return _finish(run, plan, chosen, wait=arguments.wait or not on_slurm)


def _finish(run: Run, plan: Plan, chosen: list[Trial], *, wait: bool) -> int:
    status = read_status(run, plan)
    if status.live and not wait:
        print(f"{status_line(status)}\nFollow it with `oodcast status {run.path}`. The report will be {run.report}")
        return 0
    wait_for_jobs(run, plan)
    from oodcast.harness.commands.reduce import reduce_and_show

    reduced = reduce_and_show(run)
    return int(bool(reduced.damaged) or not all(run.is_done(plan, trial) for trial in chosen))


def _jobs_line(run: Run, plan: Plan, trials: int) -> str:
    if plan.cluster["kind"] == "slurm":
        asked = ", ".join(f"{key}={value}" for key, value in slurm.resources(plan).items())
        return f"Slurm: {slurm.job_count(plan, trials, pack_size(run, plan)):,} jobs, each with {asked}"
    machine = share_machine(plan)
    each = f"ranks={plan.tasks_per_node}, threads={machine.threads}, device={'GPU' if machine.gpus else 'CPU'}"
    return f"This machine: {min(trials, machine.slots)} jobs, each with {each}"


def _matching(plan: Plan, filters: list[str]) -> list[Trial]:
    """The trials that meet every `KEY=VALUE[,VALUE...]`."""
    trials = plan.trials
    for text in filters:
        key, _, values = text.partition("=")
        wanted = [*values.split(","), *map(parse_value, values.split(","))]

        def facts(trial: Trial) -> dict[str, object]:
            model = short_name(plan.setups[trial.setup].model.name)
            return {"trial": trial.id, "model": model, "seed": trial.seed, **trial.settings}

        if key not in facts(plan.trials[0]):
            raise BadInput(f"--only {text}: the key must be one of {', '.join(facts(plan.trials[0]))}")
        trials = [trial for trial in trials if facts(trial)[key] in wanted]
        if not trials:
            raise BadInput(f"--only {text}: no trial matches")
    return trials
