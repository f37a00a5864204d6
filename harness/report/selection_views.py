"""The tables on whether training loss can pick the model."""

import math
from itertools import islice

import pandas as pd

from oodcast.harness.reduce.correlations import MOST_TRIALS, STATISTICS
from oodcast.harness.reduce.norms import NORMS
from oodcast.harness.reduce.selection import FEWEST_FOR_A_VETO, TRAINING_LOSS
from oodcast.harness.report.view import (
    View,
    is_trained_here,
    listed,
    number,
    overlap_note,
    partial_note,
    percent,
    settings_text,
)
from oodcast.harness.store.results import Results

NAMES = ["Pearson", "Spearman", "w. Kendall"]
MOST_NOTES = 6


def decided_notes(tables: Results) -> list[str]:
    """A sentence for each correlation that one trial, or those at chance, decide."""
    decided, notes = tables.alignment[tables.alignment["decided_by"] != ""], []
    at_chance = set(tables.trials["trial"][tables.trials["at_chance"].astype(bool)])
    groups = list(decided.groupby(["model", "decided_by"], sort=False))
    for (model, names), rows in groups[:MOST_NOTES]:
        trials = names.split()
        who = f"trial {trials[0]}" if len(trials) == 1 else f"trials {listed(trials, 3)}"
        changes = (f"{row.pearson_without:.2f} on {row.target}, not {row.pearson:.2f}" for row in rows.itertuples())
        chance = ", at chance level," if at_chance.issuperset(trials) else ""
        notes.append(f"Without {who}{chance} the Pearson of {model} is {'; '.join(islice(changes, 3))}.")
    return notes + [f"alignment.csv has {len(groups) - MOST_NOTES} more such cases."] * (len(groups) > MOST_NOTES)


def alignment_view(tables: Results) -> View:
    frame = tables.alignment
    rows = [
        [
            *(row.model, row.target, str(row.trials), str(row.diverged)),
            *(number(value, missing="undefined") for value in (row.pearson, row.spearman, row.weighted_kendall)),
            number(100 * row.regret, ".1f", "undefined"),
        ]
        for row in frame.itertuples()
    ]
    notes = ["Regret: the best trial's accuracy less that of the trial with the lowest training loss, in points."]
    for note, group in frame[frame["note"] != ""].groupby("note", sort=False):
        notes.append(f"For {', '.join(group['model'].unique())}, {note}.")
    if frame["diverged"].any():
        notes.append("Diverged trials rank last, which raises Spearman and Kendall. Pearson leaves them out.")
    notes += decided_notes(tables)
    reversed_rows = frame[(frame["spearman_finite"] < 0) & (frame["trials"] >= FEWEST_FOR_A_VETO)]
    for model, group in reversed_rows.groupby("model", sort=False):
        notes.append(f"Do not pick {model} by training loss for {', '.join(group['target'])}: it ranks the wrong way.")
    if pruned := int((tables.trials["status"] == "pruned").sum()):
        notes.append(f"{pruned} pruned trials are left out, so these figures describe the survivors alone.")
    header = ["model", "target", "trials", "diverged", *NAMES, "regret"]
    if (frame["decided_by"] != "").any():
        notes.insert(1, "A Pearson in brackets is without the trials that decide it.")
        for cells, pearson in zip(rows, frame["pearson_without"], strict=True):
            cells[4] += "" if math.isnan(pearson) else f" ({pearson:.2f})"
    if frame.filter(like="regret_").notna().any(axis=None):
        header += ["gradient", "regret", "Hessian", "regret"]
        notes.append("Gradient and Hessian: Spearman and regret with the norm on the target in place of training loss.")
        for cells, (_, row) in zip(rows, frame.iterrows(), strict=True):
            for norm in NORMS:
                cells += [number(row[f"spearman_{norm}"]), percent(row[f"regret_{norm}"])]
    return View(
        "Alignment of training loss with target loss",
        header,
        rows,
        notes + partial_note(frame) + overlap_note(tables),
        labels=2,
    )


def comparison_view(tables: Results) -> View:
    aligned = pd.concat([tables.alignment, tables.severity]).drop_duplicates(["model", "target"])
    frame = tables.comparison.merge(aligned[["model", "target", *STATISTICS]], "left", ["model", "target"])
    rows = [
        [
            *(row.target, row.side, row.model, row.rule),
            percent(row.accuracy) + (f" ({percent(row.spread)})" if row.seeds > 1 else ""),
            *(percent(row.best_accuracy), number(row.pearson), number(row.weighted_kendall)),
        ]
        for row in frame.sort_values("target", kind="stable").itertuples()
    ]
    header = ["target", "side", "model", "picked by", "accuracy", "best trial", NAMES[0], NAMES[2]]
    notes = [
        "Accuracy is that of the pick. With several seeds it is their mean, with the standard deviation in brackets.",
        "The best trial is found with the target's labels, so it is a bound and not a method.",
    ]
    return View("Default nets against variance-preserving ones, in percent", header, rows, notes, labels=4)


def _with_intervals(title: str, frame: pd.DataFrame, note: str) -> View:
    def cell(row: pd.Series, name: str) -> str:
        ends = "" if math.isnan(row[f"{name}_low"]) else f" ({row[f'{name}_low']:.2f} to {row[f'{name}_high']:.2f})"
        return number(row[name], missing="undefined") + ends

    rows = [
        [row["model"], row["target"], trials, *(cell(row, name + suffix) for name in STATISTICS)]
        for _, row in frame.dropna(subset="spearman").iterrows()
        for trials, suffix in (("all", ""), ("better half", "_better_half"))
    ]
    notes = [note, f"Brackets hold 95% bootstrap intervals over the trials, for up to {MOST_TRIALS:,} of them."]
    return View(title, ["model", "target", "trials", *NAMES], rows, notes + partial_note(frame), labels=3)


def intervals_view(tables: Results) -> View:
    note = "Under-trained trials make any net look aligned. The better half, by training loss, leaves them out."
    return _with_intervals("Alignment, with intervals", tables.alignment, note)


def severity_view(tables: Results) -> View:
    note = "A trial's target loss is its mean over the corruptions."
    return _with_intervals("Alignment by severity of corruption", tables.severity, note)


def _doubts(frame: pd.DataFrame) -> list[str]:
    doubted = frame[frame["note"] != ""].groupby(["rule", "note"], sort=False)
    return [f"{rule} for {', '.join(group['model'].unique())}: {note}." for (rule, note), group in doubted]


def selection_view(tables: Results) -> View:
    frame = tables.selection.dropna(subset="regret")
    if not is_trained_here(tables):
        frame = frame[frame["rule"] != TRAINING_LOSS.name]
    means = frame.groupby(["model", "rule"], sort=False).agg(
        accuracy=("accuracy", "mean"),
        regret=("regret", "mean"),
        worst=("regret", "max"),
        advised=("advised", "all"),
        note=("note", "max"),
        picked=("picked", "unique"),
    )
    settings = settings_text(tables.trials)

    def picks(trials: list[str]) -> str:
        return f"{trials[0]} {settings[trials[0]]}".strip() if len(trials) == 1 else f"{len(trials)} trials, by target"

    rows = [
        [*names, "advised" if row.advised else "no" if row.note else "", picks(row.picked), *map(percent, row.iloc[:3])]
        for names, row in means.iterrows()
    ]
    header = ["model", "rule", "use", "picks", "accuracy", "regret", "worst regret"]
    notes = [
        "Means over the labelled targets. Regret is the accuracy lost against the best trial on each target.",
        *_doubts(frame),
    ]
    return View("What each rule picks, and its accuracy in percent", header, rows, notes, labels=4)


def final_view(tables: Results) -> View:
    """In the layout of the variance-preserving paper's Table 2."""
    frame = tables.final
    targets, rows = list(frame["target"].unique()), []
    for (model, rule), group in frame.groupby(["model", "rule"], sort=False):
        cells = {
            row.target: percent(row.balanced_accuracy)
            + number(100 * row.spread, ".1f").join((" (", ")")) * (row.repeats > 1)
            for row in group.itertuples()
        }
        rows.append([model, rule, str(group["repeats"].max()), *(cells.get(target, "") for target in targets)])
    notes = [
        "Means over the repeats, with the standard deviation in brackets.",
        "A name with + is the pick after it trained for as long again. Retrained is the pick's recipe on all the data.",
    ]
    header = ["model", "picked by", "repeats", *targets]
    return View("Balanced accuracy of the picked nets, in percent", header, rows, notes + _doubts(frame), labels=2)


def signal_view(tables: Results) -> View:
    rows = [
        [*names, *(format(blocks[column].iloc[end], ".3g") for column in ("variance", "covariance") for end in (0, -1))]
        for names, blocks in tables.signal.groupby(["model", "trial", "stage"], sort=False)
    ]
    header = ["model", "trial", "stage", "first variance", "last", "first covariance", "last"]
    return View("Signal after the first and the last block", header, rows, ["signal.csv has every block."], labels=3)


def shift_view(tables: Results) -> View:
    rows = [
        [
            *(f"{row['source_name']} ({row['source_images']:,})", row["target"]),
            *(
                "too few images" if math.isnan(row[kind]) else f"{row[kind]:.2f} ({row[f'{kind}_spread']:.2f})"
                for kind in ("diversity", "correlation")
            ),
        ]
        for _, row in tables["shift"].iterrows()
    ]
    notes = [
        "Diversity: images that only one set has. Correlation: like images with other labels. Both are from 0 to 1.",
        "Brackets hold the standard deviation over random splits.",
    ]
    return View("The kind of each shift", ["source", "target", "diversity", "correlation"], rows, notes, labels=2)
