"""`oodcast clean`."""

from argparse import Namespace
from pathlib import Path

from rich.filesize import decimal

from oodcast.harness.errors import BadInput
from oodcast.harness.launch.status import read_status
from oodcast.harness.store.run import Run


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    if read_status(run, run.plan()).live and not arguments.dry_run:
        raise BadInput(f"{run.path} has jobs that need these files: wait for them, or use `oodcast cancel`")

    def find(*patterns: str) -> list[Path]:
        return [file for pattern in patterns for file in run.path.glob(pattern) if file.is_file()]

    leftovers = find("trials/*/.*.partial", "cache/.*.partial", "launches/*/logs/*.pkl")
    leftovers += [file for file in find("trials/*/resume.pt") if file.with_name("train.h5").exists()]
    groups = {
        "decoded images and witnesses; the next `oodcast run` makes what it needs again": find("cache/*.pt"),
        "leftovers of ended jobs; nothing needs them": leftovers,
    }
    weights = find("trials/*/weights.pt")
    if arguments.weights:
        groups["weights; these trials can take no new target, nor an estimator that needs more than logits"] = weights
    for description, files in groups.items():
        print(
            f"{'Would free' if arguments.dry_run else 'Freed'} {_size(files)} in {len(files):,} files of {description}."
        )
        for file in [] if arguments.dry_run else files:
            file.unlink()
    if weights and not arguments.weights:
        print(f"Kept {_size(weights)} of trained weights, which only training can make again. --weights deletes them.")
    return 0


def _size(files: list[Path]) -> str:
    return decimal(sum(file.stat().st_size for file in files))
