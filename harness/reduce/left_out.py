"""Which trials a statistic leaves out, and why."""

import pandas as pd

from oodcast.harness.reduce.leaderboard import AT_CHANCE, NOT_FINITE, in_main_scenario
from oodcast.harness.store.results import Results

COLUMNS = ["trial", "model", "left_out_of", "reason", "target", "estimator"]
EVERYTHING = "every statistic"
BY_STATUS = {
    "diverged": ("Pearson, the leaderboard and every pick", "it diverged, and so ranks last in rank correlations"),
    "pruned": (EVERYTHING, "the search pruned it"),
}


def left_out_table(tables: Results) -> pd.DataFrame:
    """A row has a target or an estimator if it concerns that one alone."""
    trials, estimates = tables.trials, tables.estimates[in_main_scenario(tables.estimates)]
    parts = [
        trials[trials["status"] == status].assign(left_out_of=statistics, reason=reason)
        for status, (statistics, reason) in BY_STATUS.items()
    ]
    unfinished = trials[~trials["status"].isin(["done", *BY_STATUS]) & ~trials["trained"]]
    reasons = ("it failed: " + unfinished["error"].astype(str)).where(unfinished["error"] != "", "it has not finished")
    parts.append(unfinished.assign(left_out_of=EVERYTHING, reason=reasons))
    parts.append(trials[trials["parent"] != ""].assign(left_out_of="the correlations", reason="it is a final net"))
    estimates = estimates.assign(reason=estimates["note"], left_out_of="the leaderboard")
    parts.append(estimates[estimates["note"] == AT_CHANCE].drop(columns=["target", "estimator"]))
    parts.append(estimates[estimates["note"] == NOT_FINITE].drop(columns="estimator"))
    parts.append(
        estimates[estimates["eligible"] & estimates["predicted"].isna()].assign(left_out_of="its estimator's row")
    )
    rows = pd.concat([part.reindex(columns=COLUMNS, fill_value="").astype(object) for part in parts])
    return rows.drop_duplicates().reset_index(drop=True)
