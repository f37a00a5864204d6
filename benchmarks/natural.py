"""The table of docs/witness.md: `python -m benchmarks.natural DIR`, with $OODCAST_DATA set.

It runs one sweep for each source, scores the witnesses on it and prints the tables. Run again, it does what is left.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from oodcast import load_results

PUBLISHED = (
    "source_accuracy,ac,ac+ts,doc,doc+ts,entropy_0.1,entropy_0.3,nuclear,atc_mc+ts,atc_ne+ts,atc_dist,cot,cot+ts,"
    "cot_gap,cot+reg,cott+ts,im,cbpe,hess_grad,hess_grad_unit,doe,softmax_corr,mano,mde,dispersion,gdscore,fid,gde"
)
COMMON = f"search.seeds=3 meta.sets=12 meta.size=250 train.batch_size=32 estimators=[{PUBLISHED}]"
COMMON += " options.atc_dist.training_images=2000 cluster.cpus_per_task=1"
TWO = "search.grid.model=[lenet,wrn_10_1]"
SWEEPS = {
    "mnist": f"digits {TWO} data.per_class=800 data.validation=0.125 data.targets=[usps:test,svhn:test,semeion:test]",
    "svhn": f"digits {TWO} data.source=svhn:train data.validation=0.2 train.epochs=6 train.warmup_epochs=0.5 "
    "meta.kind=pool data.targets=[usps:test,semeion:test,mnist_5k:test]",
    "usps": f"digits {TWO} data.source=usps:train data.per_class=500 data.validation=0.2 "
    "data.targets=[svhn:test,semeion:test,mnist_5k:test]",
    "cifar10": f"cifar10 model.pretrained=false {TWO} data.validation=0.1 train.epochs=5 train.lr=0.02 "
    "data.targets=[stl10:train]",
    "pacs": "pacs data.per_class=300",
    "pacs_scratch": "pacs data.per_class=300 model=resnet10t model.pretrained=false train.freeze_backbone=false "
    "train.epochs=4 train.lr=0.02 train.warmup_epochs=0.5",
    "pacs_strong": "pacs model=vit_small_patch14_dinov2.lvd142m data.size=112 data.per_class=150 data.validation=0.3 "
    "data.holdout=art_painting train.optimizer=adamw train.batch_size=16 train.lr=0.005 search.seeds=1 "
    "estimators=[source_accuracy,ac,ac+ts,doc,cot,cot+ts,atc_mc+ts]",
}
SUITES = {"svhn": "digits", "mnist": "digits", "usps": "digits", "cifar10": "cifar10", "pacs": "pacs"}
SUITES["pacs_scratch"] = "pacs"
ABLATION = "options.witness.rounds=[3,0] options.witness.anchored=[true,false] options.witness.steps=[1200,0]"
NAMES = {
    "witness(anchored=True, rounds=3, steps=1200)": "witness",
    "witness_scratch": "witness_scratch",
    "witness(anchored=True, rounds=3, steps=0)": "no small net",
    "witness(anchored=True, rounds=0, steps=1200)": "no self-training",
    "witness(anchored=False, rounds=3, steps=1200)": "no source correction",
}


def oodcast(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "oodcast", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def train(home: Path, name: str) -> None:
    sweep, *own = SWEEPS[name].split()
    oodcast("run", sweep, *COMMON.split(), *own, "--out", home / name)


def score(home: Path, name: str) -> None:
    oodcast("score", home / name, "--estimator", "witness", "--estimator", "witness_scratch", *sorted(ABLATION.split()))


def intervals(cells: pd.DataFrame) -> pd.DataFrame:
    """As shipped, and with the width scaled to cover 90% of the cells of the other sources, or of the other suites."""
    middle = cells["predicted"]
    half = np.maximum(cells["high"] - middle, middle - cells["low"])
    found = {
        "coverage": cells["true"].between(cells["low"], cells["high"]),
        "width": cells["high"] - cells["low"],
        "doubted": cells["doubt"] != "",
    }
    for part in ("source", "suite"):
        scale = {name: (cells["error"] / half)[cells[part] != name].quantile(0.9) for name in set(cells[part])}
        scaled = half * cells[part].map(scale)
        found[f"coverage, {part} left out"] = cells["error"] <= scaled
        found[f"width, {part} left out"] = (middle + scaled).clip(upper=1) - (middle - scaled).clip(lower=0)
    frame = pd.DataFrame(found, dtype=float)
    return pd.concat([frame.groupby(cells["suite"]).mean(), frame.mean().to_frame("all").T])


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{(100 * table).round(1).to_string()}")


def report(home: Path) -> None:
    runs = {name: load_results(home / name) for name in SWEEPS}
    cells = pd.concat([run.estimates.query("ranked").assign(run=name) for name, run in runs.items()], ignore_index=True)
    cells = cells[~cells["estimator"].str.startswith("witness(") | cells["estimator"].isin(NAMES)]
    cells = cells.assign(error=(cells["predicted"] - cells["true"]).abs(), suite=cells["run"].map(SUITES))
    cells = cells.replace({"estimator": NAMES}).assign(source=cells["run"].str.partition("_")[0])
    show(
        "A model as strong as the witness",
        cells[cells["suite"].isna()].set_index("estimator")[["true", "predicted", "low", "high"]],
    )
    cells = cells.dropna(subset="suite")
    board = cells.pivot_table("error", "estimator", "run", sort=False)
    board = board.assign(
        all=cells.groupby("estimator")["error"].mean(), worst=cells.groupby("estimator")["error"].max()
    )
    show(f"MAE over {len(cells.drop_duplicates(['trial', 'target']))} cells", board.sort_values("all"))
    for name in ("witness", "witness_scratch"):
        own = cells[cells["estimator"] == name]
        show(f"{name}, by target", own.groupby(["run", "target"])[["true", "predicted", "error", "low", "high"]].mean())
        show(f"{name}'s intervals", intervals(own))
    print("\nRegret of picking among each source's six nets on each target, in points")
    facts = pd.concat([run.trials[["trial", "train_loss", "validation_accuracy"]] for run in runs.values()])
    merits = cells.pivot(index=["source", "target", "trial", "true"], columns="estimator", values="predicted")
    merits = merits.reset_index().merge(facts).assign(train_loss=lambda each: -each["train_loss"])
    groups = merits.groupby(["source", "target"])
    for rule in ("witness", "witness_scratch", "cot", "validation_accuracy", "train_loss"):
        regret = groups["true"].max() - merits.loc[groups[rule].idxmax(), "true"].to_numpy()
        print(f"  {rule:20} {100 * regret.mean():.1f}, and {100 * regret.max():.1f} at worst")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for sweep_name in SWEEPS:
        train(folder, sweep_name)
        score(folder, sweep_name)
    report(folder)
