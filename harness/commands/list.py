"""`oodcast list`."""

import difflib
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from importlib.metadata import entry_points
from typing import Any

import msgspec

from oodcast.harness.code import PACKAGE
from oodcast.harness.errors import BadInput
from oodcast.harness.spec import summaries
from oodcast.harness.spec.meanings import KEYS
from oodcast.harness.spec.settings import ClusterConfig, SweepConfig

UNSET: tuple[object, ...] = (None, "", "???", [], {})


def main(arguments: Namespace) -> int:
    lines, word = _lines(arguments.what, bool(arguments.word)), (arguments.word or "").lower()
    shown = {
        name: line for name, line in lines.items() if word in name.lower() or word.replace("_", " ") in line.lower()
    }
    if not shown:
        close = difflib.get_close_matches(word, lines)
        advice = f"; did you mean {' or '.join(close)}?" if close else ""
        raise BadInput(f"none of the {arguments.what} has {arguments.word!r} in its line{advice}")
    width = max(map(len, shown))
    print(*(f"{name:{width}}  {line}" for name, line in shown.items()), sep="\n")
    return 0


def _lines(what: str, searched: bool) -> dict[str, str]:
    if what == "estimators":
        added = {each.name: f"From {each.module}" for each in entry_points(group="oodcast.estimators")}
        return summaries.ESTIMATORS | added
    if what == "sweeps":
        files = sorted((PACKAGE / "sweeps").glob("[!_]*.yaml"))
        return {file.stem: file.read_text("utf-8").splitlines()[0].removeprefix("# ") for file in files}
    if what == "keys":
        return dict(_keys(SweepConfig())) | dict(_keys(ClusterConfig(), "cluster."))
    if what == "models" and searched:
        import timm  # It is slow to import, and has over a thousand names.

        pretrained = {name.partition(".")[0] for name in timm.list_models(pretrained=True)}
        return summaries.MODELS | {
            name: "timm's" + ", with published weights" * (name in pretrained) for name in timm.list_models()
        }
    return summaries.MODELS if what == "models" else summaries.DATA


def _keys(section: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for field in fields(section):
        key, default = prefix + field.name, getattr(section, field.name)
        if is_dataclass(default):
            yield from _keys(default, f"{key}.")
            continue
        facts = [" or ".join(field.metadata["choices"])] if "choices" in field.metadata else []
        if key == "data.root":
            facts.append("default $OODCAST_DATA")
        elif default not in UNSET:
            facts.append(f"default {msgspec.json.encode(default).decode().replace('"', '')}")
        yield key, KEYS[key] + (f" ({'; '.join(facts)})" if facts else "")
