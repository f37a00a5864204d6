"""Training one trial to its end, through checkpoints and pruning, and writing its file."""

import json
import math
import statistics
import time
from dataclasses import asdict
from typing import Any

import torch

from oodcast.harness.plan.model import SetInfo, Trial
from oodcast.harness.score.forward import UNKNOWN, Metrics, forward, metrics
from oodcast.harness.score.subject import load_trained
from oodcast.harness.store import hdf5, tensors
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.records import Summary
from oodcast.harness.train import asha
from oodcast.harness.train.context import Context, peak_memory
from oodcast.harness.train.stop import Interrupted
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


class Training:
    def __init__(self, context: Context, trial: Trial) -> None:
        self.context, self.trial = context, trial
        self.plan, self.ranks = context.plan, context.ranks
        self.folder, self.suite = context.run.trial(trial), context.plan.suite(trial)
        self.started = time.monotonic()
        self.step_seconds: list[float] = []
        images, labels = context.images(self.suite.train), context.labels(self.suite.train)
        recipe = self.plan.recipe(trial)
        model = context.initial_model(trial)
        fast = self.ranks.device.type == "cuda" and self.plan.cluster.get("fast_gpu", False)
        self.trainer = Trainer(model, images, labels, recipe, trial.seed, self.ranks, fast_gpu=fast)

    def run(self) -> Classifier:
        """Write `train.h5`, or the record of a pruned trial."""
        trainer = self.trainer
        if state := self.ranks.decide(self._checkpoint):
            trainer.load_state_dict(state)
            self.started -= state["seconds"]
            print(f"trial {self.trial.id} resumes at step {trainer.step}", flush=True)
        elif self.trial.parent:
            self._take_over()
        with self.context.stop.unsaved_work:
            status = self._train()
        model = trainer.release()
        clean = self._evaluate(self.suite.train) if status == "done" else UNKNOWN
        if status == "done" and not math.isfinite(clean.loss):
            status, clean = "diverged", UNKNOWN
        self.ranks.decide(lambda: self._write(status, clean))
        self.context.stop.progressed = True
        return model

    def _take_over(self) -> None:
        """A trial with more cycles than its parent goes on from the parent's weights. Momentum starts again."""
        parent = next(trial for trial in self.plan.trials if trial.id == self.trial.parent)
        if self.plan.recipe(parent).cycles < self.trainer.recipe.cycles:
            self.trainer.model.load_state_dict(load_trained(self.context, parent).state_dict())
            with hdf5.read(self.context.run.trial(parent).training) as file:
                self.trainer.skip_to(int(file["summary"]["steps"][0]), file["loss_curve"][()].tolist())

    def _train(self) -> str:
        trainer, saved = self.trainer, time.monotonic()
        epochs = math.ceil(trainer.total_steps / trainer.epoch_steps)
        rungs = {epoch * trainer.epoch_steps for epoch in asha.rungs(self.plan, epochs) if not self.trial.parent}
        period = self.plan.store.checkpoint_seconds
        while not trainer.finished:
            step, began = trainer.step, time.monotonic()
            trainer.advance()
            self.step_seconds.append((time.monotonic() - began) / (trainer.step - step))
            if trainer.step in rungs and not trainer.diverged and not self._survives():
                return "pruned"
            stop, due = self.ranks.any(self.context.stop.asked, time.monotonic() - saved >= period)
            if stop or due:
                state = trainer.state_dict() | {"seconds": time.monotonic() - self.started}
                self.ranks.decide(lambda: tensors.save(self.folder.resume, state))  # noqa: B023 - called at once
                self.context.stop.progressed, saved = True, time.monotonic()
            if stop:
                raise Interrupted
        return "diverged" if trainer.diverged else "done"

    def _checkpoint(self) -> dict[str, Any] | None:
        try:
            return tensors.load(self.folder.resume) if self.folder.resume.exists() else None
        except Damaged as damage:
            print(f"{damage}, so the trial starts again", flush=True)
            return None

    def _survives(self) -> bool:
        if self.suite.validation and self.plan.asha.metric == "validation_accuracy":
            cost = -self._evaluate(self.suite.validation).accuracy
        else:
            cost = self._evaluate(self.suite.train).loss
        epoch = self.trainer.step // self.trainer.epoch_steps
        return self.ranks.decide(lambda: asha.survives(self.context.run, self.plan, self.trial, epoch, cost))

    def _evaluate(self, info: SetInfo) -> Metrics:
        images, labels = self.context.images(info), self.context.labels(info)
        return metrics(forward(self.trainer.model, images, self.ranks, features=False)[1], labels)

    def _write(self, status: str, clean: Metrics) -> None:
        curve, device, setup = self.trainer.curve, self.ranks.device, self.plan.setups[self.trial.setup]
        summary = Summary(
            status=status,
            steps=self.trainer.step,
            running_loss=curve[-1] if curve else math.nan,
            train_loss=clean.loss,
            train_accuracy=clean.accuracy,
            train_seconds=time.monotonic() - self.started,
            step_seconds=statistics.median(self.step_seconds or [0.0]),
            peak_bytes=peak_memory(device),
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            ranks=self.ranks.size,
        )
        shape = {name: getattr(self.suite, name) for name in ("size", "channels", "crop", "interpolation")}
        config = {
            "model": asdict(setup.model),
            "train": asdict(self.trainer.recipe),
            "seed": self.trial.seed,
            "input": shape | {"mean": setup.mean, "std": setup.std},
            "classes": self.suite.classes,
            "data": asdict(self.suite.train),
        }
        # Scores can be here only if an earlier train.h5 was damaged. They belong to other weights.
        for stale in self.folder.all_scores():
            stale.unlink()
        if status == "done":
            weights = self.trainer.model.net.state_dict()
            tensors.save(self.folder.weights, {name: value.cpu() for name, value in weights.items()})
        with hdf5.create(self.folder.pruned(self.plan.search) if status == "pruned" else self.folder.training) as file:
            file.attrs.update(
                trial=self.trial.id, config=json.dumps(config), data_fingerprint=self.suite.train.fingerprint
            )
            file["summary"] = hdf5.table_of_rows(Summary, [summary])
            file["loss_curve"] = curve
        self.folder.resume.unlink(missing_ok=True)
