"""`oodcast pick`."""

import json
from argparse import Namespace

import msgspec

from oodcast.harness.errors import BadInput
from oodcast.harness.reduce.pick import choose
from oodcast.harness.report.view import described
from oodcast.harness.store.records import read_config
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    row, notes, trials = choose(run, arguments.rule, arguments.target, arguments.only)
    folder = run.trial(row["trial"])
    if not folder.weights.exists():
        raise BadInput(f"{notes[0]} Its weights are gone: delete {folder.path}, and run with store.weights=true")
    config = msgspec.to_builtins(read_config(folder.training))
    if arguments.json:
        print(json.dumps({"trial": row["trial"], "weights": str(folder.weights), "notes": notes, **config}))
        return 0
    print(*notes, f"It is {described(trials, row['trial'])}.", sep="\n")
    if config["model"]["checkpoint"]:
        print(f"Checkpoint: {config['model']['checkpoint']}")
    print(f"Weights: {folder.weights}\nIn Python: oodcast.load_model({str(folder.path)!r})")
    return 0
