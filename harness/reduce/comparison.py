"""Default nets against variance-preserving ones: what each side's own way of picking is worth."""

import pandas as pd

from oodcast.harness.reduce.alignment import with_pooled_corruptions
from oodcast.harness.reduce.selection import TRAINING_LOSS, default_rule, searched
from oodcast.harness.store.results import Results

COLUMNS = ["target", "side", "model", "rule", "seeds", "accuracy", "spread", "best_accuracy"]


def comparison_table(tables: Results) -> pd.DataFrame:
    """Each seed makes its own pick, and the figures are means over the seeds. Empty unless a run has both sides."""
    trials = searched(tables)
    if not trials["preserving"].any() or (trials["preserving"] | trials["vp_form"]).all():
        return pd.DataFrame(columns=COLUMNS)
    facts = ["trial", "seed", "preserving", "vp_form", "validation_accuracy", "validation_loss"]
    cells = with_pooled_corruptions(tables.evaluations[tables.evaluations["labelled"]]).merge(trials[facts], on="trial")
    rows = []
    for (target, model), own in cells.dropna(subset="accuracy").groupby(["target", "model"], sort=False):
        if own["preserving"].all():
            side, rule = "VP", TRAINING_LOSS
        else:
            side, rule = "partly VP" if own["vp_form"].all() else "default", default_rule(own)
        picks = [rule.pick(seed) for _, seed in own.groupby("seed")]
        accuracies = pd.Series([None if pick is None else pick["accuracy"] for pick in picks], dtype=float)
        mean, best = accuracies.mean(skipna=False), own.groupby("seed")["accuracy"].max().mean()
        rows.append((target, side, model, rule.name, len(picks), mean, accuracies.std(), best))
    return pd.DataFrame(rows, columns=COLUMNS)
