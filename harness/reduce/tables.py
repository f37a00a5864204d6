"""Joining what the trials stored to what the plan asks for."""

from dataclasses import replace

import numpy as np
import pandas as pd

from oodcast.harness.code import short_name
from oodcast.harness.reduce.citations import citation_of, is_built_in
from oodcast.harness.reduce.collect import Collected
from oodcast.harness.reduce.leaderboard import (
    AT_CHANCE,
    DIVERGED,
    NO_LABELS,
    NOT_COMPUTED,
    NOT_FINITE,
    in_main_scenario,
)
from oodcast.harness.reduce.norms import epoch_norms_table, norms_table, with_mean_norms
from oodcast.harness.reduce.published import published_figures
from oodcast.harness.spec.ids import estimate_key
from oodcast.harness.spec.plan import VARIANT, EstimatorInfo, Plan
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.status.trials import Status
from oodcast.harness.store.results import Results
from oodcast.harness.store.run import Run

ABOVE_CHANCE = 0.05
"""A model counts in the leaderboard once its balanced validation accuracy is this far from chance to 1."""
ESTIMATES = [
    *("trial", "target", "estimator", "predicted", "true", "eligible"),
    *("model", "r2", "seconds", "synthetic", "partial", "note", "low", "high", "doubt", "meta_error"),
    *("scenario", "kind", "source", "part"),
]
SETS = ["target", "fingerprint", "source", "meta_sets", "development", "extra", "scenario", "kind"]
MAIN_SETTINGS = ("epochs", "batch_size", "optimizer", "lr", "weight_decay")
METRICS = ["loss", "accuracy", "balanced_accuracy"]


def make_tables(run: Run, plan: Plan, collected: Collected, status: Status) -> Results:
    """The tables from which all the others follow."""
    trials = _with_status(trial_table(plan, collected), collected, status)
    cells = _cells(plan, trials, _evaluations(collected))
    # An estimate that failed in format 1 may have been made since.
    rows = collected.table("estimates").sort_values("error", key=lambda errors: errors != "", kind="stable")
    stored = [rows.drop_duplicates(["trial", "key"])]
    if any(info.kind == "sweep" for info in plan.estimators):
        from oodcast.harness.reduce.agreement import sweep_estimates  # It loads torch, and nothing else here does.

        stored += sweep_estimates(run, plan, cells[~cells["trial"].isin(collected.damaged)])
    facts = ["labelled", "synthetic", "masked", "partial", "overlap"]
    # Versions are given as today's hashes, so that a run which began in format 1 merges with a new one.
    today = {stored_as: key for key, stored_as in plan.inherited.ids.items()}
    rows_described = [
        replace(info, reduced=plan.reduced(info), version=today.get(info.version, info.version))
        for info in plan.estimators
    ]
    sets = _targets(plan)[SETS].drop_duplicates()
    main = cells[cells["scenario"].isin(sets.loc[in_main_scenario(sets), "scenario"])]
    wanted = _wanted_estimates(plan)
    norms = norms_table(plan, main[main["outcome"] == "done"], wanted, collected)
    evaluations = main[["trial", "model", "target", "outcome", "train_loss", *METRICS, *facts]]
    return Results(
        trials=trials.drop(columns=["suite", "outcome", "fingerprint", "classes"]),
        evaluations=with_mean_norms(evaluations, norms, plan),
        estimates=_estimates(
            plan, cells[cells["outcome"] != "pruned"], wanted, pd.concat(stored), collected.table("intervals")
        ),
        norms=norms,
        epoch_norms=epoch_norms_table(trials, collected),
        curves=collected.table("curves")[["trial", "epoch", "loss"]],
        published=published_figures(plan.config.published),
        estimators=estimator_table(rows_described),
        warnings=pd.DataFrame({"warning": plan.warnings}, dtype=object),
        sets=sets.assign(meta_sets=[today.get(key, key) for key in sets["meta_sets"]]),
    )


def _evaluations(collected: Collected) -> pd.DataFrame:
    return collected.table("evaluations").drop_duplicates(["trial", "fingerprint"])[["trial", "fingerprint", *METRICS]]


def estimator_table(rows: list[EstimatorInfo]) -> pd.DataFrame:
    """A row is `new` if it was added to the run or is not built in."""
    columns = ["estimator", "family", "reduced", "version", "extra", "citation", "developed_on_test", "new"]
    described = [
        (
            *(info.name, info.family, info.reduced, info.version, info.extra),
            *(citation_of(info), info.developed_on_test, info.added or not is_built_in(info)),
        )
        for info in rows
    ]
    return pd.DataFrame(described, columns=columns)


def _targets(plan: Plan) -> pd.DataFrame:
    types: dict[str, type] = {"suite": int, "overlap": float}
    types |= dict.fromkeys(["target", "fingerprint", "source", "meta_sets", "scenario", "kind"], str)
    types |= dict.fromkeys(["labelled", "synthetic", "masked", "partial", "development", "extra"], bool)
    ranked = {each.plain_name for suite in plan.suites for each in suite.targets} & set(plan.config.ranked)
    rows = [
        {
            "suite": index,
            "overlap": each.overlap / each.images,
            "target": each.name,
            "fingerprint": each.fingerprint,
            "source": suite.train.fingerprint,
            "meta_sets": suite.class_subsets[each.class_subset].meta_fingerprint,
            "scenario": each.scenario,
            "kind": suite.kind,
            "labelled": each.labelled,
            "synthetic": each.synthetic,
            "masked": each.class_subset > 0,
            "partial": each.partial or suite.train.partial,
            "development": each.plain_name in plan.config.development,
            "extra": bool(ranked) and each.plain_name not in ranked and each.plain_name != suite.train.name,
        }
        for index, suite in enumerate(plan.suites)
        for each in suite.targets
    ]
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def trial_table(plan: Plan, collected: Collected) -> pd.DataFrame:
    setups = pd.DataFrame(
        {
            "model": setup.label,
            "suite": setup.suite,
            "fingerprint": suite.validation.fingerprint if suite.validation else "",
            "classes": len(suite.classes),
            "partial": suite.train.partial,
            "source": suite.train.fingerprint,
            "source_name": suite.train.name,
            "validation_images": suite.validation.images if suite.validation else 0,
            "preserving": setup.preserving,
            "vp_form": setup.model.name.startswith("vp_"),
        }
        for setup in plan.setups
        for suite in [plan.suites[setup.suite]]
    )
    settings = pd.DataFrame([trial.settings for trial in plan.trials], index=range(len(plan.trials)))
    settings = settings.drop(columns=VARIANT, errors="ignore")
    for key in settings:
        if not pd.api.types.is_numeric_dtype(settings[key]):
            settings[key] = [short_name(str(trial.settings.get(key, ""))) for trial in plan.trials]
    trials = setups.iloc[[trial.setup for trial in plan.trials]].reset_index(drop=True).join(settings)
    trials = trials.assign(
        trial=[trial.id for trial in plan.trials],
        seed=[trial.seed for trial in plan.trials],
        parent=[trial.parent for trial in plan.trials],
        fixed_settings=_fixed_settings(plan),
        augmented=[plan.recipe(trial).augments for trial in plan.trials],
    )
    summary = (
        collected.table("summary")
        .drop(columns=["row", "step_seconds", "peak_bytes"])
        .rename(columns={"status": "outcome"})
    )
    validation = _evaluations(collected).rename(columns={metric: f"validation_{metric}" for metric in METRICS})
    trials = trials.merge(summary, "left", "trial").merge(validation, "left", ["trial", "fingerprint"], indicator=True)
    evaluated = (trials.pop("_merge") == "both") | (trials["fingerprint"] == "")
    accuracy = trials["validation_balanced_accuracy"].where(trials["fingerprint"] != "", trials["train_accuracy"])
    return trials.assign(
        trained=(trials["outcome"] == "done") & evaluated, at_chance=accuracy <= _chance_level(trials["classes"])
    )


def _fixed_settings(plan: Plan) -> list[str]:
    """For each trial, the settings that have no column: the main ones, and any other that is not at its default."""
    texts: dict[tuple[object, ...], str] = {}
    for trial in plan.trials:
        if (key := (trial.setup, *trial.settings)) not in texts:
            recipe, suite = plan.recipe(trial), plan.suite(trial)
            train = {
                name: value
                for name, value in vars(recipe).items()
                if name in MAIN_SETTINGS or value != getattr(TrainConfig, name)
            }
            if recipe.steps is not None:
                del train["epochs"]
            found = {f"train.{name}": value for name, value in train.items()} if recipe.cycle_steps(1) else {}
            found |= {f"model.options.{name}": value for name, value in plan.setups[trial.setup].model.options.items()}
            found["data.size"] = suite.size
            texts[key] = ", ".join(f"{name}={value}" for name, value in found.items() if name not in trial.settings)
    return [texts[trial.setup, *trial.settings] for trial in plan.trials]


def _chance_level(classes: pd.Series) -> pd.Series:
    return 1 / classes + ABOVE_CHANCE * (1 - 1 / classes)


def _with_status(trials: pd.DataFrame, collected: Collected, status: Status) -> pd.DataFrame:
    causes = {name: failure.cause for name, failure in status.failures.items()}
    causes |= {name: str(damage) for name, damage in collected.damaged.items()}
    state = trials["trial"].map(status.states | dict.fromkeys(causes, "failed"))
    trials["status"] = trials["outcome"].where(state == "done", state).fillna("pending")
    trials["error"] = [causes.get(name, "") for name in trials["trial"]]
    first = ["trial", "model", "seed", "status", "train_loss", *(name for name in trials if "." in name)]
    return trials[[*first, *trials.columns.drop(first)]]


def _cells(plan: Plan, trials: pd.DataFrame, evaluations: pd.DataFrame) -> pd.DataFrame:
    """A row for each trial and target on which it was evaluated, or would have been had it not stopped early."""
    learnt = trials["validation_balanced_accuracy"] > _chance_level(trials["classes"])
    cells = (
        trials[["trial", "model", "suite", "outcome", "train_loss"]]
        .assign(learnt=learnt)
        .merge(_targets(plan), on="suite")
    )
    cells = cells.merge(evaluations, "left", ["trial", "fingerprint"], indicator=True)
    return cells[(cells["_merge"] == "both") | cells["outcome"].isin(["diverged", "pruned"])]


def _wanted_estimates(plan: Plan) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (
                index,
                target.name,
                estimator.name,
                estimate_key(estimator, suite.class_subsets[target.class_subset], target),
            )
            for index, suite in enumerate(plan.suites)
            for target in suite.targets
            if suite.can_estimate(target)
            for estimator in plan.estimators
        ],
        columns=["suite", "target", "estimator", "key"],
    ).astype({"suite": int, "target": str, "estimator": str, "key": str})


def _estimates(
    plan: Plan, cells: pd.DataFrame, wanted: pd.DataFrame, stored: pd.DataFrame, intervals: pd.DataFrame
) -> pd.DataFrame:
    stored = stored[["trial", "key", "predicted", "r2", "meta_error", "seconds", "fit_seconds", "error"]]
    found = cells.merge(wanted, on=["suite", "target"]).merge(stored, "left", ["trial", "key"])
    found = found.merge(intervals.drop_duplicates(["trial", "key"]), "left", ["trial", "key"])
    targets = np.array([len(suite.targets) for suite in plan.suites])[found["suite"]]
    reasons = {
        DIVERGED: found["outcome"] == "diverged",
        NO_LABELS: ~found["labelled"] & (found["error"] == ""),
        NOT_FINITE: found["labelled"] & found["accuracy"].isna(),
        AT_CHANCE: ~found["learnt"],
    }
    errors = found["error"].astype(object).fillna(NOT_COMPUTED)
    return found.assign(
        true=found["accuracy"],
        part="",
        doubt=found["doubt"].astype(object).fillna(""),
        eligible=found["learnt"] & found["accuracy"].notna(),
        seconds=found["seconds"] + found["fit_seconds"] / targets,
        note=errors.case_when([(holds, note) for note, holds in reasons.items()]),
    )[ESTIMATES]
