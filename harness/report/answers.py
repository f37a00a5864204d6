"""The reader's questions, each answered in a few sentences. The page, a notebook and W&B all open with these."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from scipy.stats import binomtest

from oodcast.harness.reduce import selection
from oodcast.harness.reduce.left_out import left_out_table
from oodcast.harness.report.estimator_views import interval_text
from oodcast.harness.report.selection_views import decided_notes
from oodcast.harness.report.view import (
    counted,
    counts_line,
    described,
    listed,
    overlap_note,
    partial_note,
    percent,
    swept_keys,
)
from oodcast.harness.store.results import Results

MOST_ITEMS = 6
FEW_TARGETS = 5


class Answer(NamedTuple):
    question: str
    section: str
    """The id of the part of the page that has the evidence."""
    paragraphs: list[str]


def answers(tables: Results) -> list[Answer]:
    """A question on which the run has nothing to say is left out."""
    found = [
        Answer("What was run?", "trials", list(_what_was_run(tables))),
        Answer("Which net should I use?", "nets", [] if tables.benchmark else _some(list(_picks(tables)))),
        Answer("Can training loss pick the net?", "training-loss", _some(list(_training_loss(tables)))),
        Answer("Which estimator can I trust?", "estimators", list(_estimator(tables))),
        Answer("What should I be careful about?", "left-out", list(_cautions(tables))),
    ]
    return [each for each in found if each.paragraphs]


def _some(paragraphs: list[str]) -> list[str]:
    more = len(paragraphs) - MOST_ITEMS
    return paragraphs[:MOST_ITEMS] + [f"The tables have {more:,} more."] * (more > 0)


def _what_was_run(tables: Results) -> Iterator[str]:
    trials, sets = tables.trials, tables.evaluations.drop_duplicates("target")
    models = listed(trials["model"].unique(), last="or")
    sources = listed(name for name in trials["source_name"].unique() if name)
    yield f"{counts_line(tables)}. Each trial is one net, of the model {models}" + (
        f", with the source {sources}." if sources else "."
    )
    values = trials[[*swept_keys(trials), "seed"]].nunique()
    if (values > 1).any() and not tables.benchmark:
        yield f"They differ in {listed(f'{key} ({count:,} values)' for key, count in values[values > 1].items())}."
    if len(sets):
        kinds = {"synthetic": sets["synthetic"].sum(), "without labels": len(sets) - sets["labelled"].sum()}
        remarks = ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count)
        tested = f"They are tested on {counted(len(sets), 'target')}{f' ({remarks})' if remarks else ''}"
        yield f"{tested}: {listed(sets['target'])}."
    if len(tables.estimators):
        yield f"Without the labels, their accuracy is estimated by {counted(len(tables.estimators), 'estimator')}."


def _picks(tables: Results) -> Iterator[str]:
    """One for each group of trials that a rule can compare. Training losses compare only within a model."""
    trials = selection.searched(tables)
    if not len(trials):
        yield "None yet: no trial has finished without diverging."
        return
    validated = trials["validation_accuracy"].notna()
    keys = [trials["model"].where(~validated, ""), trials["source"].where(~validated, "")]
    if not selection.share_their_data(trials[validated]):
        keys[1] = trials["source"]
    groups = [group for _, group in trials.groupby(keys, sort=False)]
    for group in groups:
        yield (f"Among {listed(group['model'].unique())}: " if len(groups) > 1 else "") + _pick(tables, group)


def _pick(tables: Results, group: pd.DataFrame) -> str:
    rule, cells = selection.default_rule(group), tables.evaluations[tables.evaluations["trial"].isin(group["trial"])]
    if (picked := rule.pick(group)) is None:
        return "No rule can judge them all."
    name = f"trial {picked['trial']}, {described(tables.trials, picked['trial'])}"
    if len(group) == 1:
        sentences = [f"There is only {name}."]
    elif doubt := selection.doubt(rule, picked, cells):
        return f"No pick can be trusted, since there is no validation set and {doubt}."
    elif rule == selection.VALIDATION:
        sentences = [f"Use {name}.", f"It has the best validation accuracy of {len(group):,} trials."]
    else:
        sentences = [f"Use {name}.", f"It has the lowest training loss of {len(group):,} variance-preserving trials."]
    if rule == selection.VALIDATION:
        sentences.append(_validation(picked, group))
    if len(labelled := cells.dropna(subset="accuracy")):
        own, best = (
            labelled["accuracy"][labelled["trial"] == picked["trial"]],
            labelled.groupby("target")["accuracy"].max(),
        )
        rival = f", where the best trial for each target has {percent(best.mean())}%" if len(group) > 1 else ""
        sentences.append(f"On the labelled targets it has {percent(own.mean())}% on average{rival}.")
    followers = tables.trials["trial"][(tables.trials["parent"] == picked["trial"]) & tables.trials["trained"]]
    return " ".join([*sentences, *(f"Its final net, the one to deploy, is trial {each}." for each in followers)])


def _validation(picked: pd.Series, group: pd.DataFrame) -> str:
    accuracy, images = picked["validation_accuracy"], int(picked["validation_images"])
    if not images:
        return f"Its validation accuracy is {percent(accuracy)}%."
    ends = binomtest(round(accuracy * images), images).proportion_ci(method="wilson")
    close = int((group["validation_accuracy"] >= ends.low).sum()) - 1
    found = f"It has {percent(accuracy)}% on {images:,} validation images (95% interval {interval_text(*ends)})"
    return found + (f", and that interval also holds {counted(close, 'other trial')}." if close else ".")


def _training_loss(tables: Results) -> Iterator[str]:
    for model, rows in tables.alignment.dropna(subset="spearman").groupby("model", sort=False):
        low, high = rows["spearman"].min(), rows["spearman"].max()
        span = f"{low:.2f}" if len(rows) == 1 else f"from {low:.2f} to {high:.2f}, by target"
        correlation = f"The rank correlation of its training loss with its target loss is {span}."
        yield f"{selection.evidence(tables.selection, str(model)) or f'For {model}:'} {correlation}"


def _estimator(tables: Results) -> Iterator[str]:
    ranked, cells = tables.leaderboard.dropna(subset="rank"), tables.estimates[tables.estimates["ranked"].astype(bool)]
    if not len(ranked):
        if len(tables.estimates) and not tables.evaluations["labelled"].any():
            yield "No target has labels, so this run cannot say. `oodcast bench` ranks the estimators on labelled data."
        elif len(tables.estimators):
            yield "This run cannot say: no estimator has an estimate for every trial and target that counts."
        return
    best, tied = ranked.iloc[0], list(ranked["estimator"][1:][ranked["tied"][1:]])
    interval = "" if math.isnan(best.mae_low) else f" (95% interval {interval_text(best.mae_low, best.mae_high)})"
    lead = "estimates accuracy best" if len(ranked) > 1 else "is the only one ranked"
    yield (
        f"{best.estimator} {lead}: it is off by {percent(best.mae)} points on average{interval}, "
        f"and by {percent(best.worst)} at worst."
        + " It was developed on these data, which flatters it."
        * bool(best.developed_on_test and tables.benchmark)
    )
    if tied:
        yield f"These data cannot tell it from {listed(tied)}."
    elif len(ranked) > 1:
        second = ranked.iloc[1]
        verdict = "One cell cannot show a lead" if math.isnan(second.behind_low) else "Its lead is beyond the noise"
        yield f"{verdict}: the next, {second.estimator}, is {percent(second.behind)} points behind."
    targets = cells["target"].nunique()
    yield f"This rests on {counted(cells['trial'].nunique(), 'trial')} and {counted(targets, 'target')}." + (
        " So few targets say little about another kind of shift." * (targets < FEW_TARGETS)
    )


def _cautions(tables: Results) -> Iterator[str]:
    yield from (f"Warning: {warning}." for warning in tables.warnings["warning"])
    reasons = left_out_table(tables).groupby(["left_out_of", "reason"], sort=False)["trial"].unique()
    yield from _some(
        [
            f"{counted(len(trials), 'trial')} left out of {statistics}: {reason} ({listed(trials, 2)})."
            for (statistics, reason), trials in reasons.items()
        ]
    )
    yield from decided_notes(tables)
    yield from partial_note(tables.evaluations) + overlap_note(tables)
