"""The pilot: a short trial of each kind, run as a small sweep of its own in the `pilot` folder."""

import copy
import shutil
from dataclasses import replace
from pathlib import Path

from oodcast.harness.code import digest
from oodcast.harness.errors import WorkFailed
from oodcast.harness.launch.costs import Cost, cost_key, costs_file
from oodcast.harness.launch.sweep import claim_what_is_left, start, wait_for_jobs
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.trials import failure_lines, read_status
from oodcast.harness.store.files import write_json
from oodcast.harness.store.run import Run

STEPS = 100
META_SETS = 4


def run_pilot(run: Run, plan: Plan, cluster: ClusterConfig, snapshot: Path) -> None:
    pilot, short = Run(costs_file(run).parent), _shortened(run, plan, cluster)
    pilot.check_usable()
    if not read_status(pilot, short).live:
        for name in ("trials", "launches"):
            shutil.rmtree(pilot.path / name, ignore_errors=True)
    # Each job first runs a twin of its trial, which pays for the imports and the data.
    at_once = len(short.trials) // 2 if cluster.kind == "slurm" else 1
    jobs = replace(cluster, pack_size=2, scoring_jobs=1, array_parallelism=at_once)
    pilot.save(short, jobs)
    shutil.copytree(run.path / "labels", pilot.path / "labels", dirs_exist_ok=True)
    launch, trials = claim_what_is_left(pilot, short, jobs, short.trials)
    if launch:
        launch.mark("alone")
        start(launch, trials, snapshot)
    wait_for_jobs(pilot, short)
    if not all(pilot.is_done(short, trial) for trial in short.trials):
        raise WorkFailed("\n".join(["the pilot failed", *failure_lines(pilot, read_status(pilot, short))]))
    write_json(
        costs_file(run), {trial.id: _cost(pilot, plan, trial) for trial in short.trials[len(short.trials) // 2 :]}
    )
    shutil.rmtree(pilot.path / "trials")


def _shortened(run: Run, plan: Plan, cluster: ClusterConfig) -> Plan:
    """A trial's id here is its cost key. The rate is low, since a diverged trial would skip its scoring."""
    kinds = {cost_key(plan, cluster, trial): trial for trial in reversed(plan.trials)}
    trials = []
    for key, trial in kinds.items():
        steps = min(STEPS, plan.recipe(trial).steps_on(plan.suite(trial).train.images))
        trials.append(
            replace(trial, id=key, parent="", settings=trial.settings | {"train.steps": steps, "train.lr": 1e-5})
        )
    config = copy.deepcopy(plan.config)
    config.meta.sets, config.search.asha.metric = META_SETS, None
    config.store.cache = str(run.cache(plan.config.store))
    trials = [replace(trial, id=digest(trial.id, "twin")) for trial in trials] + trials
    return replace(plan, name=f"{plan.name} pilot", config=config, trials=trials, search="")


def _cost(pilot: Run, plan: Plan, trial: Trial) -> Cost:
    from oodcast.harness.store import hdf5
    from oodcast.harness.store.records import Estimate, read_summary

    summary = read_summary(pilot.trial(trial).training)
    with hdf5.read(pilot.trial(trial).scores(plan.request(trial))) as file:
        facts = dict(file.attrs)
        rows = hdf5.rows_of_table(Estimate, file["estimates"][()])
    # Work on the meta-sets grows with their number. Ranks share it out.
    fits = {(row.estimator, row.subset_size): row.fit_seconds for row in rows}
    sets = {
        info.name: info.options.get("meta_sets") or plan.config.meta.sets for info in plan.estimators if info.regressed
    }
    more = sum(seconds * (sets.get(name, META_SETS) / META_SETS - 1) for (name, _), seconds in fits.items())
    more = more / summary.ranks + facts["meta_forward_seconds"] * (plan.config.meta.sets / META_SETS - 1)
    other = max(0.0, summary.train_seconds - summary.steps * summary.step_seconds) + facts["seconds"] + more
    return Cost(summary.step_seconds, float(other), int(facts["peak_bytes"]), summary.device)
