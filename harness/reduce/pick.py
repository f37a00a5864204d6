"""Picking one trial of a run."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from oodcast.harness.errors import BadInput, nearest
from oodcast.harness.reduce import selection
from oodcast.harness.reduce.run import read_tables
from oodcast.harness.spec.filters import matching
from oodcast.harness.store.results import Results
from oodcast.harness.store.run import Run

UNFINISHED = ("pending", "running", "failed")


class Choice(NamedTuple):
    row: pd.Series
    notes: list[str]
    """Sentences on how it was picked."""
    trials: pd.DataFrame


def pick(
    run: str | PathLike[str], rule: str | None = None, target: str | None = None, only: Sequence[str] = ()
) -> Path:
    """The folder of the trial that a rule picks, for `oodcast.load_model`.

    Without a `rule` it is validation accuracy, or training loss where there is no validation set and that can be
    trusted. The net that `search.final` made from that pick is then given in its place. `only` takes filters such
    as `"model=vp_mlp"`, and an estimator or the oracle picks for one `target`.
    """
    folder = Run(Path(run).expanduser().resolve())
    return folder.trial(str(choose(folder, rule, target, only).row["trial"])).path


def choose(run: Run, name: str | None, target: str | None, only: Sequence[str]) -> Choice:
    plan = run.plan()
    tables, allowed = read_tables(run, plan)[0], {trial.id for trial in matching(plan, only)}
    trials = selection.searched(tables)
    trials = trials[trials["trial"].isin(allowed)]
    if not len(trials):
        raise BadInput(f"{run.path} has no such trial that is trained and has not diverged")
    known = {rule.name: rule for rule in selection.rules(tables)}
    if name is not None and name not in known:
        raise BadInput(f"--rule {name}: this run has no such rule; {nearest(name, known)}")
    rule = known[name] if name else selection.default_rule(trials)
    trials = _on_target(tables, allowed, target, rule) if rule.per_target else _comparable(trials, target, rule)
    if (picked := rule.pick(trials)) is None:
        cause = ": they have no validation set" if trials["validation_accuracy"].isna().all() else ""
        raise BadInput(f"{rule.name} cannot pick, since not all of these trials have a {rule.column}{cause}")
    doubt = selection.doubt(rule, picked, tables.evaluations[tables.evaluations["trial"].isin(trials["trial"])])
    if doubt and not name:
        raise BadInput(f"no pick can be trusted: {doubt}. Run with data.validation=0.2, or ask for --rule {rule.name}")
    notes = [
        f"{rule.name} picks trial {picked['trial']} of {len(trials):,}.",
        *([f"Beware: {doubt}."] if doubt else []),
    ]
    notes += filter(None, [selection.evidence(selection.selection_table(tables), picked["model"])])
    untrained = tables.trials[tables.trials["trial"].isin(allowed) & ~tables.trials["trained"]]
    if unfinished := untrained["status"].isin(UNFINISHED).sum():
        notes.append(f"{unfinished:,} more have not finished.")
    rows = tables.trials[tables.trials["trained"]]
    if not name and len(follower := rows[rows["parent"] == picked["trial"]]):
        notes.append(f"Trial {follower['trial'].iloc[0]} is the final net that followed from it.")
        return Choice(follower.iloc[0], notes, tables.trials)
    return Choice(rows[rows["trial"] == picked["trial"]].iloc[0], notes, tables.trials)


def _on_target(tables: Results, allowed: set[str], target: str | None, rule: selection.Rule) -> pd.DataFrame:
    cells = selection.candidates(tables)
    cells = cells[cells["trial"].isin(allowed)]
    names = list(cells["target"].unique())
    if target not in names and (target or len(names) != 1):
        raise BadInput(f"{rule.name} picks for one target: give --target, one of {', '.join(names)}")
    return cells[cells["target"] == (target or names[0])]


def _comparable(trials: pd.DataFrame, target: str | None, rule: selection.Rule) -> pd.DataFrame:
    if target:
        raise BadInput(f"--target: {rule.name} does not look at a target; an estimator's rule does")
    labels = trials["model"].unique()
    advice = f"add --only model=NAME, one of {', '.join(labels)}" if len(labels) > 1 else "narrow them with --only"
    if not selection.share_their_data(trials):
        raise BadInput(f"these trials were trained on different data: {advice}")
    if rule == selection.TRAINING_LOSS and len(labels) > 1:
        raise BadInput(f"the training losses of different models do not compare: {advice}")
    return trials
