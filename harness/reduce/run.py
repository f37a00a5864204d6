"""The reducer: every table of a run, from whatever is done."""

from dataclasses import dataclass

import msgspec
import pandas as pd

from oodcast.harness.reduce.alignment import alignment_table, by_severity
from oodcast.harness.reduce.breakdown import breakdown_table
from oodcast.harness.reduce.collect import Collected, collect
from oodcast.harness.reduce.comparison import comparison_table
from oodcast.harness.reduce.leaderboard import AT_CHANCE, leaderboard_tables, ranked_estimates, target_table
from oodcast.harness.reduce.points import score_points
from oodcast.harness.reduce.published import with_measured
from oodcast.harness.reduce.selection import final_table, selection_table
from oodcast.harness.reduce.tables import make_tables
from oodcast.harness.spec.plan import Plan
from oodcast.harness.status.trials import Status, read_status
from oodcast.harness.store.analysis import load_analysis
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.results import Results
from oodcast.harness.store.run import Run


@dataclass(frozen=True)
class Reduced:
    tables: Results
    status: Status
    damaged: list[Damaged]
    read: dict[str, pd.DataFrame]


def with_statistics(tables: Results) -> Results:
    """Work out afresh all that follows from the trials, evaluations and estimates."""
    estimates, names = ranked_estimates(tables)
    search = tables.evaluations[tables.evaluations["trial"].isin(tables.trials["trial"][tables.trials["parent"] == ""])]
    leaderboard, differences = leaderboard_tables(estimates, names, tables)
    # The results of an earlier release have this fact among the estimates alone.
    flagged = tables.trials["trial"].isin(estimates["trial"][estimates["note"] == AT_CHANCE])
    trials = tables.trials.assign(at_chance=tables.trials["at_chance"].astype(bool) | flagged)
    at_chance = set(trials["trial"][trials["at_chance"]])
    tables = tables.replaced(
        trials=trials,
        alignment=alignment_table(search, at_chance),
        severity=alignment_table(by_severity(search), at_chance),
        selection=selection_table(tables),
        final=final_table(tables),
        leaderboard=leaderboard,
        differences=differences,
        breakdown=breakdown_table(estimates),
        targets=target_table(estimates),
        estimates=estimates.drop(columns=["counted", "shown", "in_scenario"]),
    )
    return tables.replaced(published=with_measured(tables), comparison=comparison_table(tables))


def read_tables(run: Run, plan: Plan) -> tuple[Results, Status, Collected]:
    """The tables from which the statistics follow."""
    run.check_links()
    status = read_status(run, plan)
    collected = collect(run, plan)
    tables = make_tables(run, plan, collected, status)
    tables.name, tables.config = plan.name, msgspec.to_builtins(plan.config) | {"cluster": vars(run.cluster())}
    return tables, status, collected


def read_run(run: Run) -> Reduced:
    """It writes nothing, so the run may be someone else's."""
    plan = run.plan()
    tables, status, collected = read_tables(run, plan)
    analysis = load_analysis(run)
    tables = tables.replaced(
        score_points=score_points(run, plan, tables),
        signal=tables.trials[["trial", "model"]].merge(analysis["signal"]),
        shift=tables.sets[["target", "source", "fingerprint"]].merge(analysis["shift"]),
    )
    return Reduced(with_statistics(tables), status, list(collected.damaged.values()), collected.frames)
