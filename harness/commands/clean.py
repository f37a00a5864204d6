"""`oodcast clean`."""

import re
from argparse import Namespace
from pathlib import Path

from rich.filesize import decimal

from oodcast.harness.errors import BadInput
from oodcast.harness.status.trials import read_status
from oodcast.harness.store.run import HASH, Run

PARTIAL = r"\.[0-9a-f]{32}\.partial"


def main(arguments: Namespace) -> int:
    run = Run(arguments.folder)
    if read_status(run, run.plan()).live and not arguments.dry_run:
        raise BadInput(f"{run.path} has jobs that need these files: wait for them, or use `oodcast cancel`")

    def find(pattern: str, name: str) -> list[Path]:
        """Our own files of that name. Those behind a link that leads out of the run are left alone."""
        named = (file for file in run.path.glob(pattern) if re.fullmatch(name, str(file.relative_to(run.path))))
        return [file for file in named if file.is_file() and file.parent.resolve().is_relative_to(run.path)]

    leftovers = find("trials/*/.*", rf"trials/{HASH}/{PARTIAL}") + find("cache/.*", f"cache/{PARTIAL}")
    leftovers += find("launches/*/logs/*.pkl", r"launches/\d+/logs/\w+_(submitted|result)\.pkl")
    resumes = find("trials/*/resume.pt", f"trials/{HASH}/.*")
    leftovers += [file for file in resumes if file.with_name("train.h5").exists()]
    cached = find("cache/*.pt", rf"cache/(set|shared|decoded)-{HASH}(-[a-z_]+-[1-5])?\.pt")
    groups = {
        "decoded images, meta-sets and witnesses; the next `oodcast run` makes what it needs again": cached,
        "leftovers of ended jobs; nothing needs them": leftovers,
    }
    weights = find("trials/*/weights.pt", f"trials/{HASH}/.*")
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
    return decimal(sum(file.lstat().st_size for file in files))
