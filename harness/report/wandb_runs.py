"""A W&B run for each trial, and one for the sweep's tables and figures."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import vl_convert
import wandb
from PIL import Image

from oodcast.harness.code import digest
from oodcast.harness.report.figures import figures
from oodcast.harness.store import hdf5
from oodcast.harness.store.results import Results
from oodcast.harness.store.run import Run

MOST_ROWS = 10_000
"""W&B cuts a logged table here."""
MOST_POINTS = 500
FINISHED = ("done", "diverged", "pruned")
TABLES = ("leaderboard", "alignment", "targets", "trials", "estimates")


@dataclass(frozen=True)
class Publisher:
    run: Run
    project: str
    entity: str | None
    offline: bool
    group: str

    @contextmanager
    def open_run(self, key: str, name: str, kind: str, config: dict[str, Any]) -> Iterator[Any]:
        """Its id follows from the group and the key, so publishing again meets the same run."""
        identity = digest(self.group, key)
        # An offline run cannot be resumed. It is written afresh, and replaces the earlier one.
        earlier = list(self.run.path.glob(f"wandb/offline-run-*-{identity}")) if self.offline else []
        for folder in earlier:
            shutil.rmtree(folder)
        # Only the results are sent, and nothing about this machine or the folder in which the command runs.
        quiet = {"silent": True, "console": "off", "disable_git": True, "disable_code": True, "host": "oodcast"}
        private = dict.fromkeys(["x_disable_stats", "x_disable_meta", "x_disable_machine_info"], True)
        settings = wandb.Settings(**quiet, **private, x_save_requirements=False)  # type: ignore[arg-type]
        with wandb.init(
            entity=self.entity,
            project=self.project,
            dir=self.run.path,
            id=identity,
            name=name,
            group=self.group,
            job_type=kind,
            config=config,
            mode="offline" if self.offline else "online",
            resume=None if self.offline else "allow",
            settings=settings,
        ) as opened:
            yield opened

    def send_trial(self, trial: str, config: dict[str, Any], summary: dict[str, Any]) -> None:
        folder = self.run.trial(trial).path
        with hdf5.read(next(iter([*folder.glob("train.h5"), *folder.glob("pruned-*.h5")]))) as file:
            curve = file["loss_curve"][()]
        with self.open_run(trial, f"{config['model']} {trial[:8]}", "trial", config) as opened:
            for epoch in np.unique(np.linspace(1, len(curve), min(len(curve), MOST_POINTS)).round().astype(int)):
                if epoch >= opened.step:  # A resumed run already has the earlier epochs.
                    opened.log({"running_loss": float(curve[epoch - 1])}, step=int(epoch), commit=True)
            opened.summary.update(summary)

    def send_sweep(self, tables: Results) -> None:
        with self.open_run("sweep", tables.name, "sweep", {}) as opened:
            shown = {name: wandb.Table(dataframe=tables[name][:MOST_ROWS]) for name in TABLES if len(tables[name])}
            drawn = {
                each.name: vl_convert.vegalite_to_png(each.on_screen(), scale=2, allowed_base_urls=[])
                for each in figures(tables)
            }
            opened.log(
                shown | {f"figures/{name}": wandb.Image(Image.open(io.BytesIO(png))) for name, png in drawn.items()}
            )
            artifact = wandb.Artifact(f"results-{digest(self.group)}", type="results")
            artifact.add_file(str(self.run.results))
            opened.log_artifact(artifact)


def trial_records(run: Run, tables: Results, most: int) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """The id, config and summary of finished trials. Beyond `most`, a sample that stays put as the sweep goes on."""
    plan = run.plan()
    sample = {trial.id: trial for trial in sorted(plan.trials, key=lambda trial: trial.id)[:most]}
    finished = tables.trials[tables.trials["trial"].isin(sample) & tables.trials["status"].isin(FINISHED)]
    evaluations, estimates = (
        dict(list(tables[name][tables[name]["trial"].isin(sample)].groupby("trial")))
        for name in ("evaluations", "estimates")
    )
    for row in finished.to_dict("records"):
        trial = sample[row["trial"]]
        swept = {key: row[key] for key in trial.settings if key in row and not key.startswith("train.")}
        config = {"model": row["model"], "seed": trial.seed, "train": vars(plan.recipe(trial))}
        summary = {
            key: row[key]
            for key in ("status", "train_loss", "train_accuracy", "validation_loss", "validation_accuracy")
        }
        for cell in evaluations.get(trial.id, pd.DataFrame()).itertuples():
            summary |= {f"loss/{cell.target}": cell.loss, f"accuracy/{cell.target}": cell.accuracy}
        for cell in estimates.get(trial.id, pd.DataFrame()).itertuples():
            summary[f"estimate/{cell.estimator}/{cell.target}"] = cell.predicted
        known = {key: value for key, value in summary.items() if pd.notna(value)}
        yield trial.id, config | {key.replace(".", "_"): value for key, value in swept.items()}, known
