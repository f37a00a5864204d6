"""The `oodcast` command. It loads a command's module, and so torch, only when that command runs."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import oodcast
from oodcast.harness.errors import BadInput, WorkFailed


def _folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(prog="oodcast", description=oodcast.__doc__)
    top.add_argument("--version", action="version", version=oodcast.__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, on_run: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        if on_run:
            parser.add_argument("folder", type=_folder, metavar="DIR", help="a run folder")
        return parser

    run = command("run", "Plan a sweep, do what is left of it, and print its tables.", on_run=False)
    run.add_argument("sweep", metavar="SWEEP", help="a built-in name, such as demo, or a YAML file")
    run.add_argument("overrides", nargs="*", metavar="key=value", help="such as train.epochs=5 or cluster=slurm")
    run.add_argument("--out", type=_folder, metavar="DIR", help="the run folder (default: runs/SWEEP)")
    run.add_argument("--dry-run", action="store_true", help="check and describe the sweep, and write nothing")
    run.add_argument("--wait", action="store_true", help="under Slurm, follow the sweep to its end")
    run.add_argument("--pilot", action="store_true", help="time a short trial of each model, and size the packs")
    run.add_argument("--only", action="append", default=[], metavar="KEY=VALUE", help="start only the matching trials")

    command("status", "Count trials, and group failures by cause.").add_argument("--json", action="store_true")
    command("cancel", "End this run's jobs. What is done stays.")
    command("reduce", "Make the tables and the report from whatever is done.")
    clean = command("clean", "Free disk space, and say what that rules out.")
    clean.add_argument("--weights", action="store_true", help="also delete trained weights")
    clean.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    command("train", "Train one trial as a plain Hydra app, or several with -m.", on_run=False)
    return top, dict(commands.choices)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 when all went well, 1 when work failed and 2 for bad input."""
    name, *rest = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    top, commands = _parsers()
    if name not in commands:
        top.parse_args([name])
    # Hydra reads the arguments of `train`. Elsewhere key=value may stand before or after the options.
    arguments = argparse.Namespace(rest=rest) if name == "train" else commands[name].parse_intermixed_args(rest)
    try:
        return int(import_module(f"oodcast.harness.commands.{name}").main(arguments))
    except (BadInput, WorkFailed, OSError) as error:
        print(f"oodcast: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print(
            "\noodcast: interrupted. What is done is kept, and the same command does the rest.",
            file=sys.stderr,
        )
        return 130
