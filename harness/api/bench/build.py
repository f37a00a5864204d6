"""Building a benchmark: running its sweeps, and packing their outputs with a row for every built-in estimator."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oodcast.estimators.base import FROM_LOGITS
from oodcast.harness.api.bench.scoring import score_benchmark, target_label
from oodcast.harness.api.run import run_sweep
from oodcast.harness.code import is_user_code
from oodcast.harness.errors import BadInput, WorkFailed
from oodcast.harness.plan.estimators import EVERYTHING, describe_estimators
from oodcast.harness.reduce.run import read_tables
from oodcast.harness.spec.plan import Inherited, Plan
from oodcast.harness.spec.settings import SweepConfig
from oodcast.harness.status.trials import failure_lines
from oodcast.harness.store import tensors
from oodcast.harness.store.benchmark import Benchmark, BenchmarkWriter, Index, copy_with_rows, write_checksum, writing
from oodcast.harness.store.files import draft_of
from oodcast.harness.store.labels import load_labels
from oodcast.harness.store.results import Results
from oodcast.harness.store.rows import Cell, Row, cell_of
from oodcast.harness.store.run import Run
from oodcast.harness.store.scores import Stored

VERSION = 2
"""Raise it when the sweeps change."""
SWEEPS = [
    f"bench_{source}"
    for source in (
        "mnist",
        "svhn",
        "photo",
        "cartoon",
        "cifar10",
        "mono",
        "poly",
        "grocery",
        "jiangxi",
        "bccd",
        "objects",
    )
]
DEVELOPMENT_KINDS = ("digits", "pacs", "cifar")
"""Sources of one kind share images, so each kind is wholly in the development part or wholly in the test part."""
ARCHIVE, LOGITS_ALONE = "benchmark.zip", "logits.zip"
OPTIONS = {"gde": {"any_recipe": True}}
"""The benchmark has one seed of each net."""
CELL_FACTS = ["trial", "target", "true", "eligible", "model", "synthetic", "partial", "scenario", "kind", "source"]


def build_benchmark(out: Path, sweeps: Sequence[str], overrides: Sequence[str]) -> Path:
    """Give the archive's path. What the sweeps have done is not done again."""
    runs = {Path(sweep).stem.removeprefix("bench_"): sweep for sweep in sweeps}
    if len(runs) < len(sweeps):
        raise BadInput("--sweep: two of them have the same name")
    # A missing data set shows now, and not hours later.
    for dry_run in (True, False):
        for name, sweep in runs.items():
            options: dict[str, Any] = {"only": [], "dry_run": dry_run, "wait": True, "pilot": False}
            settings = [*overrides, "store.features=true"]
            finished = run_sweep(sweep, settings, out / "runs" / name, check=_check_portable, **options)
            if finished and not finished.succeeded:
                causes = failure_lines(finished.run, finished.reduced.status)
                raise WorkFailed("\n".join([f"{sweep} did not finish, and the same command tries again.", *causes]))
    return pack({name: Run(out / "runs" / name) for name in runs}, out)


def pack(runs: dict[str, Run], out: Path) -> Path:
    """The rows that read logits alone are scored from the rounded logits, so that anyone can reproduce them."""
    draft = draft_of(out / ARCHIVE)
    try:
        rows = _write_outputs(runs, draft)
        benchmark = Benchmark(draft)
        built_in = describe_estimators(EVERYTHING, SweepConfig(options=OPTIONS), Inherited())
        light = [info for info in built_in if set(info.needs) <= FROM_LOGITS]
        print(f"Scoring the {len(light)} estimators that read logits alone", flush=True)
        cells = score_benchmark(benchmark, light, list(runs), None)
        rows = [row for row in rows if row.estimator.name not in cells]
        rows += [Row(benchmark=benchmark.index.version, estimator=info, cells=cells[info.name]) for info in light]
        # With too few nets, the estimators that compare them have nothing to say.
        rows = [row for row in rows if any(cell.predicted is not None for cell in row.cells)]
        copy_with_rows(benchmark, rows, out / LOGITS_ALONE, whole=False)
        copy_with_rows(benchmark, rows, out / ARCHIVE, whole=True)
    finally:
        draft.unlink(missing_ok=True)
    write_checksum(out / ARCHIVE)
    return out / ARCHIVE


def _write_outputs(runs: dict[str, Run], path: Path) -> list[Row]:
    """Give the rows that the sweeps have scored."""
    plans = {name: run.plan() for name, run in runs.items()}
    tables = [_labelled(name, plans[name], read_tables(run, plans[name])[0]) for name, run in runs.items()]
    joined = {name: pd.concat([each[name] for each in tables], ignore_index=True) for name in tables[0]}
    if joined["trials"]["trial"].duplicated().any():
        raise BadInput("--sweep: two of them train the same net on the same source")
    estimates = joined.pop("estimates")
    joined["cells"] = estimates.drop_duplicates(["trial", "target"])[[*CELL_FACTS, "part"]]
    with writing(path) as writer:
        for name, run in runs.items():
            _write_arrays(writer, run, plans[name])
        version = f"{VERSION} ({writer.hash.hexdigest()[:8]})"
        writer.describe(Index(version=version, plans={name: _portable(plan) for name, plan in plans.items()}), joined)
    estimators = {info.name: info for plan in plans.values() for info in plan.estimators}
    return [
        Row(
            benchmark=version,
            estimator=estimators[name],
            cells=[cell_of(*each) for each in own.loc[own["eligible"], list(Cell._fields)].itertuples(index=False)],
        )
        for name, own in estimates.groupby("estimator", sort=False)
    ]


def _check_portable(plan: Plan) -> None:
    if any(is_user_code(setup.model.name) or setup.model.checkpoint for setup in plan.setups):
        raise BadInput(f"{plan.name}: a benchmark cannot hold a model from a file or a checkpoint")
    if not all(plan.meta_logits_bytes(suite, subset) for suite in plan.suites for subset in suite.class_subsets):
        raise BadInput(f"{plan.name}: a benchmark needs the logits of the meta-sets, so give its sweeps a score")


def _portable(plan: Plan) -> Plan:
    """Without the places of this machine, and without estimators, which the rows describe."""
    config = plan.config
    config = replace(config, data=replace(config.data, root=None), store=replace(config.store, cache=None))
    return replace(plan, config=config, estimators=[], warnings=[])


def _labelled(source: str, plan: Plan, tables: Results) -> dict[str, pd.DataFrame]:
    """The tables that do not depend on estimators, and the estimates, with each target named after its source too."""
    labels = {target.name: target_label(source, target) for suite in plan.suites for target in suite.targets}
    found = {name: tables[name].replace({"target": labels}) for name in ("trials", "evaluations", "sets", "estimates")}
    estimates = found["estimates"]
    estimates["part"] = np.where(estimates["kind"].isin(DEVELOPMENT_KINDS), "development", "test")
    return found | {"trials": found["trials"].assign(source_name=source)}


def _write_arrays(writer: BenchmarkWriter, run: Run, plan: Plan) -> None:
    for info in (info for suite in plan.suites for info in suite.evaluated):
        writer.array(f"labels/{info.fingerprint}", load_labels(run, info.fingerprint).astype(np.int32))
    for trial in (trial for trial in plan.trials if run.trial(trial).weights.exists()):
        suite, stored = plan.suite(trial), Stored.read(run.trial(trial))
        sets = [info.fingerprint for info in suite.evaluated if not info.drawn_from]
        metas = [subset.meta_fingerprint for subset in suite.class_subsets]
        for kind, keys in {"logits": sets, "features": sets, "meta_logits": metas, "meta_features": metas}.items():
            for name in (f"{kind}/{key}" for key in keys if f"{kind}/{key}" in stored.places):
                writer.array(f"trials/{trial.id}/{name}", stored.array(name))
        state = tensors.load(run.trial(trial).weights)
        writer.weights(trial.id, {name: values.numpy() for name, values in state.items()})
