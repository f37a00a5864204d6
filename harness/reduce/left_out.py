"""Which trials a statistic leaves out, and why."""

import pandas as pd

from oodcast.harness.reduce.leaderboard import AT_CHANCE, NOT_FINITE, in_main_scenario
from oodcast.harness.store.results import Results

COLUMNS = ["trial", "model", "reason", "left_out_of", "target", "estimator"]
EVERYTHING = "every statistic"
NO_VALIDATION = "no validation set to fit the estimators on"
SCENARIO_ONLY = "only for a scenario, which is ranked apart"
BY_STATUS = {
    "diverged": ("Pearson, the leaderboard and every pick", "training diverged"),
    "pruned": (EVERYTHING, "pruned by the search"),
}


def left_out_table(tables: Results) -> pd.DataFrame:
    """A row has a target or an estimator if it concerns that one alone."""
    trials, estimates = tables.trials, tables.estimates[in_main_scenario(tables.estimates)]
    parts = [
        trials[trials["status"] == status].assign(left_out_of=statistics, reason=reason)
        for status, (statistics, reason) in BY_STATUS.items()
    ]
    unfinished = trials[~trials["status"].isin(["done", *BY_STATUS]) & ~trials["trained"]]
    reasons = ("failed with " + unfinished["error"].astype(str)).where(unfinished["error"] != "", "not finished")
    parts.append(unfinished.assign(left_out_of=EVERYTHING, reason=reasons))
    parts.append(
        trials[trials["parent"] != ""].assign(
            left_out_of="the correlations", reason="a final net, and no part of the search"
        )
    )
    if len(tables.estimators) and len(tables.sets):
        absent = trials[(trials["status"] == "done") & ~trials["trial"].isin(estimates["trial"])]
        reasons = absent["validation_accuracy"].isna().map({True: NO_VALIDATION, False: SCENARIO_ONLY})
        parts.append(absent.assign(left_out_of="the leaderboard", reason=reasons))
    estimates = estimates.assign(reason=estimates["note"], left_out_of="the leaderboard")
    parts.append(estimates[estimates["note"] == AT_CHANCE].drop(columns=["target", "estimator"]))
    parts.append(estimates[estimates["note"] == NOT_FINITE].drop(columns="estimator"))
    parts.append(
        estimates[estimates["eligible"] & estimates["predicted"].isna()].assign(left_out_of="its estimator's row")
    )
    rows = pd.concat([part.reindex(columns=COLUMNS, fill_value="").astype(object) for part in parts])
    return rows.drop_duplicates().reset_index(drop=True)
