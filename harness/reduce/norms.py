"""The gradient and Hessian norms as tables."""

import pandas as pd

from oodcast.harness.reduce.collect import Collected
from oodcast.harness.spec.plan import Plan

NORMS = ["gradient_norm", "hessian_norm"]
COLUMNS = ["trial", "model", "estimator", "target", "subset", "images", *NORMS]
PRINTED = "hess_grad"


def epoch_norms_table(trials: pd.DataFrame, collected: Collected) -> pd.DataFrame:
    rows = trials[["trial", "model"]].merge(collected.table("epoch_norms"), on="trial").rename(columns={"name": "set"})
    return rows[["trial", "model", "epoch", "set", "subset", "images", *NORMS]]


def _first_reading(plan: Plan) -> tuple[str, str]:
    """The name and the reading of the sweep's first row of the paper's own norms."""
    rows = [(info.name, info.options.get("reading", "frobenius")) for info in plan.estimators if info.family == PRINTED]
    return rows[0] if rows else (PRINTED, "frobenius")


def norms_table(plan: Plan, cells: pd.DataFrame, wanted: pd.DataFrame, collected: Collected) -> pd.DataFrame:
    """A row for each trial, target and subset. Without `hess_grad`, the last record of the training stands in."""
    sizes = collected.table("estimates")[["trial", "key", "subset_size"]].rename(columns={"subset_size": "images"})
    stored = collected.table("norms").merge(sizes, on=["trial", "key"]).drop_duplicates(["trial", "key", "subset"])
    scored = cells.merge(wanted[wanted["key"].isin(stored["key"])], on=["suite", "target"]).merge(
        stored, on=["trial", "key"]
    )
    recorded = collected.table("epoch_norms")
    last = recorded[recorded["epoch"] == recorded.groupby("trial")["epoch"].transform("max")]
    last = cells.merge(last[last["name"] != "training"], on=["trial", "fingerprint"])
    # The training's records are always of the default reading, and must not pass for another.
    name, reading = _first_reading(plan)
    last = last.assign(estimator=name if reading == "frobenius" else f"{PRINTED}(reading=frobenius)")
    rows = pd.concat([scored[COLUMNS], last[COLUMNS]], ignore_index=True)
    return rows.drop_duplicates(["trial", "estimator", "target", "subset"]).reset_index(drop=True)


def with_mean_norms(evaluations: pd.DataFrame, norms: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """The means over each target's subsets, of the paper's own norms in the first reading that the sweep has."""
    name, _ = _first_reading(plan)
    means = norms[norms["estimator"] == name].groupby(["trial", "target"], as_index=False)[NORMS].mean()
    return evaluations.merge(means.astype(dict.fromkeys(NORMS, float)), "left", ["trial", "target"])
