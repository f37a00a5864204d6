"""The `oodcast` command. It loads a command's module, and so torch, only when that command runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import oodcast
from oodcast.harness.errors import BadInput, WorkFailed
from oodcast.harness.store.files import Damaged


def _folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


class _Once(argparse.Action):
    """argparse would keep the last of a repeated option, and drop the others without a word."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option_string} was given twice, and takes one value")
        setattr(namespace, self.dest, values)


def _add_estimate(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "extend", "nargs": "+"}
    parser.add_argument(
        "--source", action=_Once, required=True, help="labelled images not trained on, or an .npz of outputs"
    )
    parser.add_argument("--target", **many, required=True, help="the images to judge, or an .npz of outputs")
    parser.add_argument("--train", action=_Once, help="the training images, for the estimators that can use them")
    parser.add_argument(
        "--model", action=_Once, help="a name of timm's or Hugging Face's, FILE.py:NAME, a folder or a .pt2 file"
    )
    parser.add_argument("--checkpoint", **many, metavar="FILE", help="what torch.save wrote, or safetensors")
    parser.add_argument("--checkpoint-entry", metavar="KEY", help="which of several sets of weights, such as model_ema")
    parser.add_argument("--model-option", **many, default=[], metavar="KEY=VALUE", help="for the net's constructor")
    parser.add_argument(
        "--input-size", type=int, metavar="N", help="resize to N x N, with no crop unless --crop is given"
    )
    parser.add_argument("--crop", type=float, metavar="SHARE", help="0.875 for Resize(256) and CenterCrop(224)")
    parser.add_argument("--interpolation", metavar="bilinear|bicubic")
    parser.add_argument("--mean", type=float, nargs="+", help="per channel, from 0 to 1 (default: the model's own)")
    parser.add_argument("--std", type=float, nargs="+")
    parser.add_argument(
        "--pixel-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="black and white, if not 8-bit"
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="the model's classes, in the order of its logits")
    parser.add_argument("--allow-weak", action="store_true", help="go on with a model that does poorly on the source")
    parser.add_argument(
        "--estimator", **many, dest="estimators", default=[], metavar="NAME|all", help="default: the best and the quick"
    )
    parser.add_argument(
        "--backbone",
        action="append",
        metavar="NAME",
        help="a pretrained net for witness: a timm name or local-dir:FOLDER",
    )
    parser.add_argument("--meta-sets", type=int, default=200, metavar="N", help="for the scores' regression")
    parser.add_argument("--labels", action=_Once, metavar="FILE", help="a CSV file of a few target images' labels")
    parser.add_argument(
        "--ask", action=_Once, metavar="N|WIDTH", help="add images to that file: N, or enough for such an interval"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the choice of those images")
    parser.add_argument(
        "--fail-below", type=float, metavar="X", help="exit with 3 if the interval reaches below X, or 4 if in doubt"
    )
    parser.add_argument("--out", action=_Once, metavar="DIR", help="for a page, and tables of classes and suspects")
    parser.add_argument("--json", action="store_true")


def _add_bench(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="options.*, data.root; any with --build")
    parser.add_argument("--estimator", **many, metavar="NAME|FILE.py:CLASS", help="a row to add")
    parser.add_argument("--out", type=_folder, required=True, metavar="DIR", help="for the tables and the report")
    parser.add_argument("--part", default="all", choices=["all", "development", "test"], help="which sources")
    parser.add_argument(
        "--merge", action="extend", nargs="+", default=[], type=_folder, metavar="FILE", help="others' result files"
    )
    parser.add_argument(
        "--from", action=_Once, type=_folder, dest="archive", metavar="ARCHIVE", help="a rebuilt benchmark"
    )
    parser.add_argument("--build", action="store_true", help="rebuild it in DIR, with features and weights")
    parser.add_argument("--sweep", **many, dest="sweeps", metavar="SWEEP", help="with --build: other sources")


def _add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["list", "check", "prepare"])
    parser.add_argument("what", nargs="?", metavar="PATH|NAME", help="what to check, or to download")
    parser.add_argument("--root", type=_folder, default=os.environ.get("OODCAST_DATA"), help="default: $OODCAST_DATA")
    parser.add_argument("--channels", type=int, default=3, help="for check")
    parser.add_argument("--pixel-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="for check")


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(prog="oodcast", description=oodcast.__doc__, suggest_on_error=True)
    top.add_argument("--version", action="version", version=oodcast.__version__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, on_run: bool = True) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary, suggest_on_error=True)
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
    score = command("score", "Add estimators to a finished sweep. Nothing is trained.")
    score.add_argument("overrides", nargs="*", metavar="key=value", help="options.*, development, projnorm.*, cluster")
    score.add_argument("--estimator", action="append", required=True, metavar="NAME|FILE.py:CLASS")
    score.add_argument("--target", action="append", metavar="NAME", help="score only these targets")
    score.add_argument("--out", type=_folder, metavar="DIR2", help="write here, and leave DIR as it is")
    score.add_argument("--dry-run", action="store_true", help="check and describe the work, and write nothing")
    score.add_argument("--wait", action="store_true", help="under Slurm, follow the work to its end")
    pick = command("pick", "Pick a trial by a selection rule, and say where its weights are.")
    pick.add_argument("--rule", help="train_loss, validation_accuracy, an estimator or oracle (default: a safe one)")
    pick.add_argument(
        "--target", action=_Once, metavar="NAME", help="the target that an estimator or the oracle picks for"
    )
    pick.add_argument("--json", action="store_true")
    analyse = command("analyse", "Add signal propagation, or the kinds of shift, to a run's report.")
    analyse.add_argument("what", choices=["signal", "shift"])
    analyse.add_argument("--backbone", default="resnet18.a1_in1k", metavar="NAME", help="for shift: a timm model")
    for parser in (run, score, pick, analyse):
        parser.add_argument("--only", action="append", default=[], metavar="KEY=VALUE", help="only the matching trials")

    check = command("check", "Check a GPU or a cluster before a first sweep, and time it.", on_run=False)
    check.add_argument("overrides", nargs="*", metavar="key=value", help="such as cluster=slurm cluster.partition=gpu")
    check.add_argument("--out", type=_folder, default="runs", metavar="DIR", help="for its sweeps (default: runs)")
    check.add_argument("--quick", action="store_true", help="time tiny nets only, which says little about speed")
    command("status", "Count trials, and group failures by cause.").add_argument("--json", action="store_true")
    command("cancel", "End this run's jobs. What is done stays.")
    reduce = command("reduce", "Make the tables and the report from whatever is done, of one run or of several.")
    reduce.add_argument("others", nargs="*", type=_folder, metavar="DIR", help="more runs, to merge with it")
    reduce.add_argument("--out", type=_folder, metavar="DIR2", help="write here; a merge or a selection needs it")
    reduce.add_argument("--estimator", action="append", metavar="NAME", help="only these rows")
    reduce.add_argument("--target", action="append", metavar="NAME", help="only these targets")
    reduce.add_argument("--rename", action="append", default=[], metavar="OLD=NEW", help="a name to display")
    reduce.add_argument("--pdf", action="store_true", help="also write each figure as a vector PDF")
    export = command("export", "Write one small archive that rebuilds every table and figure.")
    export.add_argument("--anonymous", action="store_true", help="leave out user names, paths and accounts")
    export.add_argument("--out", type=_folder, metavar="FILE.zip", help="default: DIR/export.zip")
    publish = command("publish", "Send the results to Weights & Biases.")
    publish.add_argument("--project", help="default: $WANDB_PROJECT, or oodcast")
    publish.add_argument("--entity", help="default: $WANDB_ENTITY, or your own")
    publish.add_argument("--offline", action="store_true", help="only write runs for a later `wandb sync`")
    publish.add_argument("--max-runs", type=int, default=500, metavar="N", help="trials that get a run of their own")
    _add_estimate(command("estimate", "Estimate a model's accuracy on images without labels.", on_run=False))
    cache = command("cache", "Show or clear what estimate keeps between calls.", on_run=False)
    cache.add_argument("--clear", action="store_true")
    _add_bench(command("bench", "Rank estimators on the benchmark that comes with oodcast.", on_run=False))
    listing = command("list", "List what there is to choose from, with a line on each.", on_run=False)
    listing.add_argument("what", choices=["estimators", "sweeps", "keys", "models", "data"])
    listing.add_argument("word", nargs="?", help="show only the lines that have this word")
    _add_data(command("data", "List, check or download data sets.", on_run=False))
    clean = command("clean", "Free disk space, and say what that rules out.")
    clean.add_argument("--weights", action="store_true", help="also delete trained weights")
    clean.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    command("train", "Train one trial as a plain Hydra app, or several with -m.", on_run=False)
    return top, dict(commands.choices)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 when all went well, 1 when work failed and 2 for bad input."""
    # torch's threads would spin while they wait for one another. Where another program has a core, that makes
    # small operations tens of times slower. Jobs inherit this.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # With huge pages, torch does not spend most of an operation on a large tensor in page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    name, *rest = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    top, commands = _parsers()
    if name not in commands:
        top.parse_args([name])
    # Hydra reads the arguments of `train`. Elsewhere key=value may stand before or after the options.
    arguments = argparse.Namespace(rest=rest) if name == "train" else commands[name].parse_intermixed_args(rest)
    try:
        return int(import_module(f"oodcast.harness.commands.{name}").main(arguments))
    except (BadInput, WorkFailed, Damaged, OSError) as error:
        print(f"oodcast: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    except KeyboardInterrupt:
        print(
            "\noodcast: interrupted. What is done is kept, and the same command does the rest.",
            file=sys.stderr,
        )
        return 130
