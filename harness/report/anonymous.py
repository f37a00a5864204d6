"""Results with nothing in them that names their author."""

import getpass
import re
import socket
from pathlib import Path
from typing import Any

import pandas as pd

from oodcast.harness.report.view import CHECKPOINT
from oodcast.harness.store.results import Results

PLACES = {"root", "cache"}


def _told_apart(paths: pd.Series) -> pd.Series:
    """Checkpoints often share a name, and differ only in their folders. Such names get a number."""
    names = {path: Path(path).name for path in paths.dropna().unique()}
    if len(set(names.values())) == len(names):
        return paths
    return paths.map({path: f"{number}-{name}" for number, (path, name) in enumerate(names.items(), 1)})


def anonymised(tables: Results) -> Results:
    """Paths keep their last part, errors their kind, and the cluster's settings go.

    The user's, the host's and the account's names are also struck from all text, such as a target's name.
    """
    secrets = {
        getpass.getuser(),
        Path.home().name,
        socket.gethostname(),
        tables.config.get("cluster", {}).get("account"),
    }
    words = "|".join(re.escape(word) for word in sorted(filter(None, secrets), key=len, reverse=True))
    pattern = re.compile(rf"(?<![^\W_])({words})(?![^\W_])", re.IGNORECASE)

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: None if key in PLACES else clean(each) for key, each in value.items() if key != "cluster"}
        if isinstance(value, list):
            return list(map(clean, value))
        if not isinstance(value, str):
            return value
        # A path may hold spaces, so all from its first slash to its last goes.
        return pattern.sub("anonymous", re.sub(r"[^\s=:(\['\"]*/(.*/)?", "", value, flags=re.DOTALL))

    def kind_of_error(text: str) -> str:
        return text.partition(":")[0] if re.match(r"\w+:", text) else "" if "/" in text else text

    frames = {}
    for name, frame in tables.items():
        texts = {column: frame[column] for column in frame.select_dtypes(exclude=["number", "bool"])}
        if column := {"trials": "error", "estimates": "note"}.get(name):
            texts[column] = frame[column].map({text: kind_of_error(text) for text in frame[column].unique()})
        if name == "trials" and CHECKPOINT in texts:
            texts[CHECKPOINT] = _told_apart(frame[CHECKPOINT])
        frames[name] = frame.assign(
            **{key: each.map({text: clean(text) for text in each.unique()}) for key, each in texts.items()}
        )
    result = tables.replaced(**frames)
    result.name, result.config = clean(tables.name), clean(tables.config)
    return result
