"""The pilot: a short trial of each kind, run as a small sweep of its own in the `pilot` folder."""

import copy
import shutil
from dataclasses import replace
from pathlib import Path

from oodcast.harness.code import digest
from oodcast.harness.errors import WorkFailed
from oodcast.harness.launch.costs import Cost, cost_key, costs_file
from oodcast.harness.launch.status import failure_lines, read_status
from oodcast.harness.launch.sweep import claim_what_is_left, start, wait_for_jobs
from oodcast.harness.plan.model import Plan, Trial
from oodcast.harness.store.files import write_json
from oodcast.harness.store.run import Run, save_plan

STEPS = 100
META_SETS = 4


def run_pilot(run: Run, plan: Plan, snapshot: Path) -> None:
    pilot, short = Run(costs_file(run).parent), _shortened(run, plan)
    if not read_status(pilot, short).live:
        shutil.rmtree(pilot.path, ignore_errors=True)
    save_plan(pilot.plan_file, short)
    shutil.copytree(run.path / "labels", pilot.path / "labels", dirs_exist_ok=True)
    launch, trials = claim_what_is_left(pilot, short, short.trials)
    if launch:
        start(launch, trials, snapshot)
    wait_for_jobs(pilot, short)
    if not all(pilot.is_done(short, trial) for trial in short.trials):
        raise WorkFailed("\n".join(["the pilot failed", *failure_lines(pilot, read_status(pilot, short))]))
    write_json(
        costs_file(run), {trial.id: _cost(pilot, plan, trial) for trial in short.trials[len(short.trials) // 2 :]}
    )
    shutil.rmtree(pilot.path / "trials")


def _shortened(run: Run, plan: Plan) -> Plan:
    """A trial's id here is its cost key. The rate is low, since a diverged trial would skip its scoring."""
    kinds = {cost_key(plan, trial): trial for trial in reversed(plan.trials)}
    trials = []
    for key, trial in kinds.items():
        steps = min(STEPS, plan.recipe(trial).steps_on(plan.suite(trial).train.images))
        trials.append(
            replace(trial, id=key, parent="", settings=trial.settings | {"train.steps": steps, "train.lr": 1e-5})
        )
    config = copy.deepcopy(plan.config)
    config["meta"]["sets"] = META_SETS
    config["search"]["asha"]["metric"] = None
    config["store"]["cache"] = str(run.cache(plan.store))
    # Each job first runs a twin of its trial, which pays for the imports and the data.
    config["cluster"].update(pack_size=2, array_parallelism=len(trials) if plan.cluster["kind"] == "slurm" else 1)
    trials = [replace(trial, id=digest(trial.id, "twin")) for trial in trials] + trials
    return replace(plan, name=f"{plan.name} pilot", config=config, trials=trials, search="")


def _cost(pilot: Run, plan: Plan, trial: Trial) -> Cost:
    from oodcast.harness.store import hdf5
    from oodcast.harness.store.records import Estimate, read_summary

    summary = read_summary(pilot.trial(trial).training)
    with hdf5.read(pilot.trial(trial).scores(plan.request(trial))) as file:
        facts = dict(file.attrs)
        rows = [Estimate(*row) for row in hdf5.rows_of_table(file["estimates"][()])]
    # Work on the meta-sets grows with their number. Ranks share it out.
    fits = {(row.estimator, row.subset_size): row.fit_seconds for row in rows}
    sets = {info.name: info.options.get("meta_sets") or plan.meta.sets for info in plan.estimators if info.regressed}
    more = sum(seconds * (sets.get(name, META_SETS) / META_SETS - 1) for (name, _), seconds in fits.items())
    more = more / summary.ranks + facts["meta_forward_seconds"] * (plan.meta.sets / META_SETS - 1)
    other = max(0.0, summary.train_seconds - summary.steps * summary.step_seconds) + facts["seconds"] + more
    return Cost(summary.step_seconds, float(other), int(facts["peak_bytes"]), summary.device)
