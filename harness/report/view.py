"""A table as people read it: rounded, in percent, with its notes. The terminal and the page share these."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from oodcast.harness.store.results import Results

CHECKPOINT = "model.checkpoint"


@dataclass(frozen=True)
class View:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    labels: int = 1
    """How many columns at the left are names, not numbers."""
    bold: set[tuple[int, int]] = field(default_factory=set)
    """Rows and columns."""
    citations: list[str] = field(default_factory=list)
    """If there are any, each row's BibTeX key."""


def number(value: float, pattern: str = ".2f", missing: str = "") -> str:
    return missing if math.isnan(value) else format(value, pattern)


def percent(value: float, sign: str = "") -> str:
    return number(100 * value, f"{sign}.1f")


def is_trained_here(tables: Results) -> bool:
    """Nets that are scored as they are have no training loss, whatever their loss on the images set aside."""
    return bool((tables.trials["steps"] != 0).any())


def swept_keys(trials: pd.DataFrame) -> list[str]:
    return [name for name in trials if "." in name and name != "model.name"]


def file_names(paths: pd.Series) -> pd.Series:
    """Each path without the folders that all of them share."""
    given = {path: Path(path).absolute() for path in paths.dropna().unique() if path}
    shared = os.path.commonpath([each.parent for each in given.values()] or [Path("/")])
    return paths.map({path: str(each.relative_to(shared)) for path, each in given.items()})


def settings_text(trials: pd.DataFrame) -> pd.Series:
    """By trial id: its checkpoint's file, and what else sets it apart from the others of its model."""
    shown = trials.set_index("trial")[[*swept_keys(trials), "seed"]].replace("", None)
    differs = shown.groupby(trials["model"].to_numpy()).transform("nunique", dropna=False) > 1
    if CHECKPOINT in shown:
        shown[CHECKPOINT], differs[CHECKPOINT] = file_names(shown[CHECKPOINT]), True
    rows = shown.astype(object).where(differs).to_numpy()
    texts = [
        ", ".join(_setting(name, value) for name, value in zip(shown, row, strict=True) if pd.notna(value))
        for row in rows
    ]
    return pd.Series(texts, shown.index, dtype=object)


def _setting(name: str, value: object) -> str:
    if name == CHECKPOINT:
        return str(value)
    return f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"


def described(trials: pd.DataFrame, trial: str) -> str:
    """The trial's model, and its settings that differ from other trials'."""
    model = trials["model"][trials["trial"] == trial].iloc[0]
    settings = settings_text(trials[(trials["model"] == model) | (CHECKPOINT in trials)])[trial]
    return f"{model} with {settings}" if settings else str(model)


def listed(names: Iterable[object], most: int = 6, last: str = "and") -> str:
    texts = list(map(str, names))
    if len(texts) > most:
        return f"{', '.join(texts[:most])} {last} {len(texts) - most:,} more"
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counts_line(tables: Results) -> str:
    counts = tables.trials["status"].value_counts()
    return f"{counted(len(tables.trials), 'trial')}: " + ", ".join(
        f"{count:,} {status}" for status, count in counts.items()
    )


def overlap_note(tables: Results) -> list[str]:
    shares = tables.evaluations.groupby("target", sort=False)["overlap"].max()
    names = ", ".join(f"{name} ({share:.1%})" for name, share in shares.items() if share)
    return (
        [f"Some of these targets' images are also in the source, which inflates their accuracy: {names}."]
        if names
        else []
    )


def partial_note(frame: pd.DataFrame) -> list[str]:
    names = ", ".join(frame.loc[frame["partial"].astype(bool), "target"].unique())
    return (
        [f"From partial copies of published data, so not comparable with published figures: {names}."] if names else []
    )
