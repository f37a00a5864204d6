"""Joining what the trials stored to what the plan asks for."""

import numpy as np
import pandas as pd

from oodcast.harness.code import short_name
from oodcast.harness.launch.status import Status
from oodcast.harness.plan.model import Plan, estimate_key
from oodcast.harness.reduce.alignment import alignment_table
from oodcast.harness.reduce.collect import Collected
from oodcast.harness.reduce.leaderboard import leaderboard_table
from oodcast.harness.store.results import Results

ABOVE_CHANCE = 0.05
"""A model counts in the leaderboard once its balanced validation accuracy is this far from chance to 1."""
METRICS = ["loss", "accuracy", "balanced_accuracy"]


def make_tables(plan: Plan, collected: Collected, status: Status) -> Results:
    evaluations = collected.table("evaluations").drop_duplicates(["trial", "fingerprint"])
    evaluations = evaluations[["trial", "fingerprint", *METRICS]]
    trials = _trials(plan, collected, evaluations, status)
    cells = _cells(plan, trials, evaluations)
    full = cells[cells["outcome"] != "pruned"]
    estimates = _estimates(plan, full, collected)
    shown = [
        "trial",
        "target",
        "estimator",
        "predicted",
        "true",
        "ranked",
        "model",
        "r2",
        "seconds",
        "partial",
        "note",
    ]
    return Results(
        trials=trials.drop(columns=["suite", "outcome", "fingerprint", "classes"]),
        evaluations=full[["trial", "model", "target", *METRICS, "synthetic", "partial"]].reset_index(drop=True),
        alignment=alignment_table(cells),
        estimates=estimates[shown],
        leaderboard=leaderboard_table(estimates, plan.estimators, int((trials["outcome"] == "diverged").sum())),
    )


def _trials(plan: Plan, collected: Collected, evaluations: pd.DataFrame, status: Status) -> pd.DataFrame:
    setups = pd.DataFrame(
        {
            "model": setup.label,
            "suite": setup.suite,
            "fingerprint": suite.validation.fingerprint if suite.validation else "",
            "classes": len(suite.classes),
            "partial": suite.train.partial,
        }
        for setup in plan.setups
        for suite in [plan.suites[setup.suite]]
    )
    settings = pd.DataFrame([trial.settings for trial in plan.trials], index=range(len(plan.trials)))
    for key in settings:
        if not pd.api.types.is_numeric_dtype(settings[key]):
            settings[key] = [short_name(str(value)) for value in settings[key]]
    trials = setups.iloc[[trial.setup for trial in plan.trials]].reset_index(drop=True).join(settings)
    trials = trials.assign(trial=[trial.id for trial in plan.trials], seed=[trial.seed for trial in plan.trials])
    summary = (
        collected.table("summary")
        .drop(columns=["row", "file", "step_seconds", "peak_bytes"])
        .rename(columns={"status": "outcome"})
    )
    validation = evaluations.rename(columns={metric: f"validation_{metric}" for metric in METRICS})
    trials = trials.merge(summary, "left", "trial").merge(validation, "left", ["trial", "fingerprint"])
    causes = {name: failure.cause for name, failure in status.failures.items()}
    causes |= {name: str(damage) for name, damage in collected.damaged.items()}
    state = trials["trial"].map(status.states | dict.fromkeys(causes, "failed"))
    trials["status"] = trials["outcome"].where(state == "done", state).fillna("pending")
    trials["error"] = [causes.get(name, "") for name in trials["trial"]]
    first = ["trial", "model", "seed", "status", "train_loss", *settings]
    return trials[[*first, *trials.columns.drop(first)]]


def _cells(plan: Plan, trials: pd.DataFrame, evaluations: pd.DataFrame) -> pd.DataFrame:
    """A row for each trial and target on which it was evaluated, or would have been had it not stopped early."""
    targets = pd.DataFrame(
        [
            (index, target.name, target.fingerprint, target.synthetic, target.partial or suite.train.partial)
            for index, suite in enumerate(plan.suites)
            for target in suite.targets
        ],
        columns=["suite", "target", "fingerprint", "synthetic", "partial"],
    ).astype({"suite": int, "target": str, "fingerprint": str, "synthetic": bool, "partial": bool})
    chance = 1 / trials["classes"]
    learnt = trials["validation_balanced_accuracy"] > chance + ABOVE_CHANCE * (1 - chance)
    cells = (
        trials[["trial", "model", "suite", "outcome", "train_loss"]].assign(learnt=learnt).merge(targets, on="suite")
    )
    cells = cells.merge(evaluations, "left", ["trial", "fingerprint"], indicator=True)
    return cells[(cells["_merge"] == "both") | cells["outcome"].isin(["diverged", "pruned"])]


def _estimates(plan: Plan, cells: pd.DataFrame, collected: Collected) -> pd.DataFrame:
    wanted = pd.DataFrame(
        [
            (index, target.name, estimator.name, estimate_key(estimator, suite, target))
            for index, suite in enumerate(plan.suites)
            for target in suite.targets
            for estimator in plan.estimators
        ],
        columns=["suite", "target", "estimator", "key"],
    ).astype({"suite": int, "target": str, "estimator": str, "key": str})
    stored = collected.table("estimates").drop_duplicates(["trial", "key"])
    stored = stored[["trial", "key", "predicted", "r2", "seconds", "fit_seconds", "error"]]
    found = cells.merge(wanted, on=["suite", "target"]).merge(stored, "left", ["trial", "key"])
    targets = np.array([len(suite.targets) for suite in plan.suites])[found["suite"]]
    note = found["error"].fillna("not computed yet")
    note = note.mask((note == "") & ~found["learnt"], "the model is at chance level")
    note = note.mask(found["accuracy"].isna(), "the logits are not finite").mask(
        found["outcome"] == "diverged", "diverged"
    )
    counts = found["learnt"] & found["accuracy"].notna()
    return found.assign(
        true=found["accuracy"],
        counts=counts,
        ranked=counts & found["predicted"].notna(),
        seconds=found["seconds"] + found["fit_seconds"] / targets,
        note=note,
    )
