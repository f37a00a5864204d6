"""Several runs as one, and a choice of rows, targets and names."""

import itertools
from collections.abc import Sequence

import pandas as pd

from oodcast.harness.errors import BadInput, nearest
from oodcast.harness.store.results import Results

KEYS = {
    "trials": ["trial"],
    "evaluations": ["trial", "target"],
    "estimates": ["trial", "target", "estimator"],
    "estimators": ["estimator"],
    "sets": ["target", "source"],
    "signal": ["trial", "stage", "block"],
    "shift": ["target", "source"],
    "warnings": ["warning"],
    "norms": ["trial", "estimator", "target", "subset"],
    "epoch_norms": ["trial", "epoch", "set", "subset"],
    "curves": ["trial", "epoch"],
    "published": ["source", "measure", "name", "target"],
}
MUST_AGREE = {
    ("sets", "target", "fingerprint"): "the images or labels of the target",
    ("sets", "target", "source"): "the training data behind the target",
    ("sets", "target", "meta_sets"): "the meta-sets behind the target",
    ("sets", "target", "extra"): "whether `ranked` has the target",
    ("estimators", "estimator", "version"): "the code or the options of the estimator",
}


def merged(runs: dict[str, Results]) -> Results:
    """A trial that is in several runs counts once, with whatever any of them has for it."""
    for (first, ours), (second, theirs) in itertools.combinations(runs.items(), 2):
        for (table, key, column), what in MUST_AGREE.items():
            here, there = (run[table].groupby(key)[column].agg(frozenset) for run in (ours, theirs))
            if odd := [name for name in here.index.intersection(there.index) if here[name] != there[name]]:
                raise BadInput(f"{first} and {second} cannot be merged: they differ in {what} {odd[0]}")
    tables = list(runs.values())
    joined = {"score_points": tables[0].score_points}
    for name, keys in KEYS.items():
        frame = pd.concat([run[name] for run in tables if len(run[name])] or [tables[0][name]], ignore_index=True)
        fullest_first = frame.isna().sum(axis=1).sort_values(kind="stable").index
        joined[name] = frame.loc[fullest_first].drop_duplicates(keys).sort_index().reset_index(drop=True)
    result = tables[0].replaced(**joined)
    result.name = " + ".join(dict.fromkeys(run.name for run in tables))
    return result


def selected(tables: Results, column: str, wanted: Sequence[str] | None) -> Results:
    """Only some of the values of `estimator` or `target`."""
    if not wanted:
        return tables
    known = list(tables["sets" if column == "target" else "estimators"][column].unique())
    if unknown := [name for name in wanted if name not in known]:
        raise BadInput(f"--{column} {unknown[0]}: there is none of that name; {nearest(unknown[0], known)}")
    kept = {name: frame[frame[column].isin(wanted)] for name, frame in tables.items() if column in frame}
    points = tables.score_points
    shown = points["set"].isin(["", *wanted]) if column == "target" else points["estimator"].isin(wanted)
    return tables.replaced(**kept | {"score_points": points[shown]})


def renamed(tables: Results, pairs: Sequence[str]) -> Results:
    """Each pair is `OLD=NEW`, for an estimator, a target or a model. The old name may itself hold a =."""
    columns = {"estimator": tables.estimators, "target": tables.sets, "model": tables.trials}
    known = {column: list(frame[column].unique()) for column, frame in columns.items()}
    names = {}
    for pair in pairs:
        if not (olds := [old for each in known.values() for old in each if pair.startswith(f"{old}=")]):
            raise BadInput(f"--rename {pair}: expected OLD=NEW, where OLD is an estimator, a target or a model")
        old = max(olds, key=len)
        names[old] = pair[len(old) + 1 :]
    if any(len({names.get(old, old) for old in each} - {""}) < len(each) for each in known.values()):
        raise BadInput("--rename: a name would be empty, or two things would share one")
    changes = dict.fromkeys([*columns, "set", "name"], names)
    return tables.replaced(**{name: frame.replace(changes) for name, frame in tables.items()}) if names else tables
