"""Rules that pick one of a model's trials, and what each rule's pick is worth."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from oodcast.harness.reduce.alignment import with_pooled_corruptions
from oodcast.harness.store.results import Results

COLUMNS = ("model", "target", "rule", "trials", "picked", "accuracy", "regret", "advised", "note")
FEWEST_FOR_A_VETO = 9
MOST_REGRET = 0.03
"""A rule that loses more accuracy than this on the mean target is not one that the targets support."""
FINAL_COLUMNS = ("model", "target", "rule", "repeats", "balanced_accuracy", "spread", "note")


@dataclass(frozen=True)
class Rule:
    name: str
    column: str
    lowest: bool = False
    per_target: bool = False
    tie_break: str = "train_loss"

    def pick(self, candidates: pd.DataFrame) -> pd.Series | None:
        """The best row, or None unless the rule can judge them all."""
        if not len(candidates) or self.column not in candidates or candidates[self.column].isna().any():
            return None
        merit = candidates[self.column] * (-1 if self.lowest else 1)
        best = candidates[merit == merit.max()]
        return best.sort_values(self.tie_break, kind="stable").iloc[0]


TRAINING_LOSS = Rule("train_loss", "train_loss", lowest=True)
VALIDATION = Rule("validation_accuracy", "validation_accuracy", tie_break="validation_loss")
ORACLE = Rule("oracle", "accuracy", per_target=True)
USES_LABELS = "it reads the target's labels, so it is a bound and not a method"


def rules(tables: Results) -> list[Rule]:
    estimators = [Rule(name, f"estimate {name}", per_target=True) for name in tables.estimators["estimator"]]
    return [TRAINING_LOSS, VALIDATION, *estimators, ORACLE]


def default_rule(trials: pd.DataFrame) -> Rule:
    return VALIDATION if trials["validation_accuracy"].notna().any() else TRAINING_LOSS


def share_their_data(trials: pd.DataFrame) -> bool:
    """Nets that are scored as they are hold out the same images, each in its own preprocessing."""
    untrained = not (trials["steps"].any() or trials.columns.str.startswith("data.").any())
    return bool(trials["source"].nunique() <= 1 or untrained)


def doubt(rule: Rule, picked: pd.Series, cells: pd.DataFrame) -> str:
    """Why this pick is not one to use. The targets' losses in `cells` can only veto a pick, and never make one."""
    if rule == ORACLE:
        return USES_LABELS
    if rule != TRAINING_LOSS:
        return ""
    if not picked["preserving"]:
        return "training loss can mislead for a net that is not fully variance-preserving"
    if not picked["augmented"]:
        return "without augmentation, the lowest training loss goes to a net that memorises"
    for target, own in cells[cells["model"] == picked["model"]].dropna(subset="loss").groupby("target", sort=False):
        if len(own) >= FEWEST_FOR_A_VETO and own["train_loss"].rank().cov(own["loss"].rank()) < 0:
            return f"a lower training loss goes with a higher loss on {target}"
    return ""


def evidence(selection: pd.DataFrame, model: str) -> str:
    """Which of the two rules that need no target this sweep's labelled targets support, for one model."""
    own = selection[(selection["model"] == model) & selection["rule"].isin([TRAINING_LOSS.name, VALIDATION.name])]
    own = own.dropna(subset="regret")
    if not len(own):
        return ""
    regrets, trials = own.groupby("rule")["regret"].mean().sort_index(ascending=False), own["trials"].min()
    if trials < FEWEST_FOR_A_VETO:
        verdict = f"{trials} trials are too few to support a rule"
    elif regrets.min() > MOST_REGRET:
        verdict = f"the labelled targets do not support picking by {' or '.join(regrets.index)}"
    else:
        verdict = f"the labelled targets support picking by {regrets.idxmin()}"
    costs = " and ".join(f"{name} loses {100 * regret:.1f}" for name, regret in regrets.items())
    sentences = [f"For {model}, {verdict}: against the best trial, {costs} points on average over the targets."]
    if doubt := own["note"].max():
        sentences.append(f"Do not pick {model} by training loss without such labels: {doubt}.")
    return " ".join(sentences)


def searched(tables: Results) -> pd.DataFrame:
    """The trials that a rule may pick: those of the search itself that ran to their end, whatever scoring is left."""
    return tables.trials[tables.trials["trained"] & (tables.trials["parent"] == "")]


def candidates(tables: Results) -> pd.DataFrame:
    """A row for each such trial and target, with all that any rule reads."""
    facts = ["trial", "validation_accuracy", "validation_loss", "preserving", "augmented"]
    cells = tables.evaluations.merge(searched(tables)[facts], on="trial")
    cells = cells[cells["accuracy"].notna() | ~cells["labelled"]]
    estimates = tables.estimates.pivot(index=["trial", "target"], columns="estimator", values="predicted")
    return cells.join(estimates.add_prefix("estimate "), on=["trial", "target"]) if len(estimates) else cells


def selection_table(tables: Results) -> pd.DataFrame:
    rows, known = [], rules(tables)
    for (model, target), group in candidates(tables).groupby(["model", "target"], sort=False):
        for rule in known if len(group) > 1 else []:
            if (picked := rule.pick(group)) is not None:
                note, regret = doubt(rule, picked, group), group["accuracy"].max() - picked["accuracy"]
                advised = rule == default_rule(group) and not note
                rows.append(
                    (model, target, rule.name, len(group), picked["trial"], picked["accuracy"], regret, advised, note)
                )
    return pd.DataFrame(rows, columns=COLUMNS).astype({"advised": bool})


def final_table(tables: Results) -> pd.DataFrame:
    """Each repeat's pick, and the net that followed from it. One that diverged leaves its row empty."""
    return pd.DataFrame(_final_rows(tables), columns=FINAL_COLUMNS)


def _final_rows(tables: Results) -> Iterator[tuple[object, ...]]:
    trials = tables.trials.set_index("trial")
    followers = trials[trials["parent"].isin(trials.index)]
    if not len(followers):
        return
    cells = tables.evaluations[tables.evaluations["trial"].isin([*followers.index, *followers["parent"]])]
    cells = with_pooled_corruptions(cells[cells["labelled"]])
    for (model, target), group in cells.groupby(["model", "target"], sort=False):
        parents = trials.loc[[trials.at[name, "parent"] or name for name in group["trial"]]]
        rule, scores = default_rule(parents), group["balanced_accuracy"]
        note = (
            "a repeat diverged"
            if scores.isna().any()
            else doubt(rule, parents.iloc[0], tables.evaluations.query("target == @target"))
        )
        yield model, target, rule.name, len(group), scores.mean(skipna=False), scores.std(), note
