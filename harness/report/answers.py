"""The reader's questions, each answered in a few sentences. The page, a notebook and W&B all open with these."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd
from scipy.stats import binomtest

from oodcast.harness.reduce import selection
from oodcast.harness.reduce.left_out import left_out_table
from oodcast.harness.reduce.pick import UNFINISHED
from oodcast.harness.report.estimator_views import interval_text
from oodcast.harness.report.selection_views import decided_notes
from oodcast.harness.report.view import (
    counted,
    counts_line,
    described,
    is_trained_here,
    listed,
    overlap_note,
    partial_note,
    percent,
    swept_keys,
)
from oodcast.harness.store.results import Results

MOST_ITEMS = 6
FEW_TARGETS = 5
SUPPORT = {
    "yes": "and the labelled targets bear that rule out",
    "no": "but the labelled targets speak against that rule",
    "cannot tell": "but this run cannot show whether that rule works",
}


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
    if (trials.groupby("model")["fixed_settings"].nunique() > 1).any():
        yield "Trials of one model also differ in settings that no sweep varied. The list of trials has those."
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
    if len(group) > 1 and (doubt := selection.doubt(rule, picked, cells)):
        return f"No pick can be trusted, since there is no validation set and {doubt}."
    trials, name = tables.trials, f"trial {picked['trial']}, {described(tables.trials, picked['trial'])}"
    finals = list(trials["trial"][(trials["parent"] == picked["trial"]) & trials["trained"]])
    waiting = (trials["status"].isin(UNFINISHED) & ~trials["trained"] & trials["model"].isin(group["model"])).sum()
    verdict = "" if rule == selection.VALIDATION else _verdict(tables, picked["model"])
    if finals:
        sentences = [f"Use trial {finals[0]}, the final net that followed from the pick. The pick is {name}."]
    elif len(group) == 1:
        sentences = [f"There is only {name}."]
    else:
        sentences = [f"The best guess is {name}." if waiting or verdict == "no" else f"Use {name}."]
    if rule == selection.VALIDATION:
        sentences.append(_validation(picked, group))
    elif len(group) > 1:
        sentences.append(f"It has the lowest training loss of {len(group):,} trials, {SUPPORT[verdict]}.")
    if len(labelled := cells.dropna(subset="accuracy")):
        own = labelled["accuracy"][labelled["trial"] == picked["trial"]].mean()
        best = labelled.groupby("target")["accuracy"].max().mean()
        rival = f", where the best trial for each target has {percent(best)}%" if len(group) > 1 else ""
        sentences.append(f"On the labelled targets it has {percent(own)}% on average{rival}.")
    if waiting:
        sentences.append(f"The pick may change, since {waiting:,} more have not finished.")
    return " ".join(sentences)


def _validation(picked: pd.Series, group: pd.DataFrame) -> str:
    accuracy, images = picked["validation_accuracy"], int(picked["validation_images"])
    best = f", the best of {len(group):,} trials," if len(group) > 1 else ""
    found = f"Its validation accuracy{best} is {percent(accuracy)}%"
    if not images:
        return f"{found}."
    ends = binomtest(round(accuracy * images), images).proportion_ci(method="wilson")
    close = int((group["validation_accuracy"] >= ends.low).sum()) - 1
    found += f" on {images:,} images (95% interval {interval_text(*ends)})."
    return found + f" Within that interval {'is' if close == 1 else 'are'} {counted(close, 'other trial')}." * bool(
        close
    )


def _picks_by(tables: Results, model: str, rule: selection.Rule) -> pd.DataFrame:
    rows = tables.selection.dropna(subset="regret")
    return rows[(rows["model"] == model) & (rows["rule"] == rule.name)]


def _verdict(tables: Results, model: str) -> str:
    """Whether the labelled targets bear out picking this model's trials by their training loss."""
    picks = _picks_by(tables, model, selection.TRAINING_LOSS)
    if not len(picks) or picks["trials"].min() < selection.FEWEST_FOR_A_VETO:
        return "cannot tell"
    reversed_somewhere = (tables.alignment["spearman_finite"][tables.alignment["model"] == model] < 0).any()
    return "no" if reversed_somewhere or picks["regret"].mean() > selection.MOST_REGRET else "yes"


def _training_loss(tables: Results) -> Iterator[str]:
    aligned = tables.alignment.dropna(subset="spearman_finite")
    for model, rows in aligned.groupby("model", sort=False) if is_trained_here(tables) else []:
        picks, rival = (_picks_by(tables, model, rule) for rule in (selection.TRAINING_LOSS, selection.VALIDATION))
        verdict = _verdict(tables, model)
        if verdict == "cannot tell":
            verdict = f"{(rows['trials'] - rows['diverged']).min()} trials are too few to tell"
        sentences = [f"For {model}: {verdict}."]
        if len(picks):
            other = f", and by validation accuracy {percent(rival['regret'].mean())}" if len(rival) else ""
            sentences.append(
                f"Picking by training loss loses {percent(picks['regret'].mean())} points on average{other}."
            )
        better = rows["spearman_better_half"].dropna()
        sentences.append(
            f"The rank correlation of training and target loss is {_span(rows['spearman_finite'])}"
            + (f", and {_span(better)} among the better half of the trials." if len(better) else ".")
        )
        if len(picks) and (doubt := picks["note"].max()):
            sentences.append(f"Do not pick {model} by training loss without labelled targets: {doubt}.")
        yield " ".join(sentences)


def _span(values: pd.Series) -> str:
    low, high = f"{values.min():.2f}", f"{values.max():.2f}"
    return low if low == high else f"{low} to {high}"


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
    if tables.benchmark and best.developed_on_test and len(fair := ranked[~ranked["developed_on_test"].astype(bool)]):
        other = fair.iloc[0]
        yield f"The best that was not developed on them is {other.estimator}, at {percent(other.mae)} points."
    targets = cells["target"].nunique()
    yield f"This rests on {counted(cells['trial'].nunique(), 'trial')} and {counted(targets, 'target')}." + (
        " So few targets say little about another kind of shift." * (targets < FEW_TARGETS)
    )


def _cautions(tables: Results) -> Iterator[str]:
    yield from (f"Warning: {warning}." for warning in tables.warnings["warning"])
    reasons = left_out_table(tables).groupby(["left_out_of", "reason"], sort=False)["trial"].unique()
    yield from _some(
        [
            f"{counted(len(trials), 'trial')} left out of {statistics} ({listed(trials, 2)}). The reason: {reason}."
            for (statistics, reason), trials in reasons.items()
        ]
    )
    yield from decided_notes(tables)
    yield from partial_note(tables.evaluations) + overlap_note(tables)
