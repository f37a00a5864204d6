"""What follows a search: the picked trial trains on, or is trained again on all the data."""

from typing import Any

from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.store.run import Run

CONTINUED, RETRAINED = "+", " retrained"


def follow_up(plan: Plan, picked: Trial) -> tuple[dict[str, Any], str]:
    """The settings of the trial that follows, and what its model's label ends in."""
    if plan.suite(picked).validation:
        return picked.settings | {"data.validation": 0.0}, RETRAINED
    return picked.settings | {"train.cycles": 2 * plan.recipe(picked).cycles}, CONTINUED


def searches(plan: Plan) -> list[list[Trial]]:
    """The trials that compete: those of one model, data and seed."""
    groups: dict[tuple[int, int], list[Trial]] = {}
    for trial in plan.trials:
        if not trial.parent:
            groups.setdefault((trial.setup, trial.seed), []).append(trial)
    return list(groups.values())


def finalists(run: Run, plan: Plan) -> list[Trial]:
    """The pick of each search that has ended."""
    if not plan.config.search.final:
        return []
    ended = [group for group in searches(plan) if all(run.is_done(plan, trial) for trial in group)]
    if not ended:
        return []
    # pandas is slow to import, and most plans do without it.
    from oodcast.harness.reduce.collect import collect
    from oodcast.harness.reduce.selection import default_rule
    from oodcast.harness.reduce.tables import trial_table

    trials, picks = trial_table(plan, collect(run, plan)), []
    trials = trials[trials["outcome"] == "done"]
    for group in ended:
        by_id = {trial.id: trial for trial in group}
        own = trials[trials["trial"].isin(by_id)]
        rule = default_rule(own)
        if (picked := rule.pick(own.dropna(subset=rule.column))) is not None:
            picks.append(by_id[picked["trial"]])
    return picks
