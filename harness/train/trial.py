"""Training one trial to its end, through checkpoints and pruning, and writing its file."""

import math
import statistics
import time
from typing import Any

import torch

from oodcast.harness.runtime.context import Context, peak_memory
from oodcast.harness.runtime.forward import UNKNOWN, Metrics, forward, metrics
from oodcast.harness.runtime.stop import Interrupted
from oodcast.harness.spec.plan import SetInfo, Trial
from oodcast.harness.store import hdf5, tensors
from oodcast.harness.store.files import Damaged, to_json
from oodcast.harness.store.records import EpochNorms, Summary, TrainingConfig
from oodcast.harness.train import asha
from oodcast.harness.train.norms import epoch_norms
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


class Training:
    def __init__(self, context: Context, trial: Trial) -> None:
        """The trial as its checkpoint or its parent left it."""
        self.context, self.trial = context, trial
        self.plan, self.ranks = context.plan, context.ranks
        self.folder, self.suite = context.run.trial(trial), context.plan.suite(trial)
        began = time.monotonic()
        images, labels = context.sets.images(self.suite.train), context.sets.labels(self.suite.train)
        model, recipe = context.initial_model(trial), self.plan.recipe(trial)
        self.trainer = Trainer(model, images, labels, recipe, trial.seed, self.ranks, fast_gpu=context.fast_gpu)
        self.earlier_seconds, self.pruned, self.norms = 0.0, False, list[EpochNorms]()
        if state := self.ranks.on_rank_zero(self._checkpoint):
            self.trainer.load_state_dict(state)
            self.earlier_seconds = state["seconds"]
            self.norms = [EpochNorms(*row) for row in state.get("norms", [])]  # Format 1 has none.
            print(f"trial {trial.id} resumes at step {self.trainer.step}", flush=True)
        elif trial.parent:
            self._take_over()
        self.earlier_seconds += time.monotonic() - began
        epochs = math.ceil(self.trainer.total_steps / self.trainer.epoch_steps)
        self.rungs = {epoch * self.trainer.epoch_steps for epoch in asha.rungs(self.plan, epochs) if not trial.parent}

    def run(self) -> Classifier:
        """Train the trial alone."""
        self.start(company=1)
        with self.context.stop.unsaved_work:
            while not self.status:
                self.trainer.advance()
                if self.after_chunk():
                    raise Interrupted
        return self.finish()

    def start(self, company: int) -> None:
        """Start the clock. Each of the `company` trials that train together is charged its share of the time."""
        self.company, self.step_seconds = company, list[float]()
        self.started = self.saved = time.monotonic()
        self.last_read = self.trainer.losses.steps, self.started

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + (time.monotonic() - self.started) / self.company

    @property
    def status(self) -> str:
        """Empty while the training goes on."""
        if self.pruned:
            return "pruned"
        if self.trainer.diverged:
            return "diverged"
        return "done" if self.trainer.finished else ""

    def after_chunk(self) -> bool:
        """Prune at a rung, and save a checkpoint when one is due. True if the job must stop, and one is saved."""
        trainer, now = self.trainer, time.monotonic()
        self.context.stop.chunks += 1
        new_steps = trainer.losses.steps - self.last_read[0]
        if new_steps:
            self.step_seconds.append((now - self.last_read[1]) / new_steps / self.company)
            self.last_read = trainer.losses.steps, now
        self._record_norms()
        if trainer.step in self.rungs:
            trainer.unread.read()
            self.pruned = not trainer.diverged and not self._survives()
        # Ranks must wait for their GPUs to agree on anything, so they do that only when they have just read.
        if self.pruned or (self.ranks.size > 1 and not new_steps):
            return False
        stop, due = self.ranks.any(
            self.context.stop.asked, now - self.saved >= self.plan.config.store.checkpoint_seconds
        )
        if stop or due:
            state = trainer.state_dict() | {"seconds": self.seconds, "norms": list(map(list, self.norms))}
            self.ranks.on_rank_zero(lambda: tensors.save(self.folder.resume, state))
            self.context.stop.progressed, self.saved = True, time.monotonic()
        return stop

    def finish(self) -> Classifier:
        """Write `train.h5`, or the record of a pruned trial."""
        model = self.trainer.release()
        status = self.status
        clean = self._on_training_set() if status == "done" else UNKNOWN
        if status == "done" and not math.isfinite(clean.loss):
            status, clean = "diverged", UNKNOWN
        self.ranks.on_rank_zero(lambda: self._write(status, clean))
        self.context.stop.progressed = True
        return model

    def _record_norms(self) -> None:
        """After every `train.norms_every` epochs, and after the last step."""
        trainer, every = self.trainer, self.trainer.recipe.norms_every
        if every and (trainer.step % (every * trainer.epoch_steps) == 0 or trainer.step == trainer.total_steps):
            trainer.unread.read()
            if not trainer.diverged:
                epoch = math.ceil(trainer.step / trainer.epoch_steps)
                self.norms += epoch_norms(self.context, self.suite, trainer.model, epoch)

    def _take_over(self) -> None:
        """A trial with more cycles than its parent goes on from the parent's weights. Momentum starts again."""
        parent = next(trial for trial in self.plan.trials if trial.id == self.trial.parent)
        if self.plan.recipe(parent).cycles < self.trainer.recipe.cycles:
            self.trainer.model.load_state_dict(self.context.trained_model(parent).state_dict())
            with hdf5.read(self.context.run.trial(parent).training) as file:
                self.trainer.skip_to(int(file["summary"]["steps"][0]), file["loss_curve"][()].tolist())

    def _checkpoint(self) -> dict[str, Any] | None:
        try:
            return tensors.load(self.folder.resume) if self.folder.resume.exists() else None
        except Damaged as damage:
            print(f"{damage}, so the trial starts again", flush=True)
            return None

    def _survives(self) -> bool:
        if self.suite.validation and self.plan.config.search.asha.metric == "validation_accuracy":
            cost = -self._evaluate(self.suite.validation).accuracy
        else:
            cost = self._on_training_set().loss
        epoch = self.trainer.step // self.trainer.epoch_steps
        return self.ranks.on_rank_zero(lambda: asha.survives(self.context.run, self.plan, self.trial, epoch, cost))

    def _on_training_set(self) -> Metrics:
        batches = self.trainer.batches
        return metrics(forward(self.trainer.stepped, batches.images, self.ranks, features=False)[1], batches.labels)

    def _evaluate(self, info: SetInfo) -> Metrics:
        images, labels = self.context.sets.images(info), self.context.sets.labels(info)
        return metrics(forward(self.trainer.model, images, self.ranks, features=False)[1], labels)

    def _write(self, status: str, clean: Metrics) -> None:
        curve, device = self.trainer.curve, self.ranks.device
        summary = Summary(
            status=status,
            steps=self.trainer.losses.steps,
            running_loss=curve[-1] if curve else math.nan,
            train_loss=clean.loss,
            train_accuracy=clean.accuracy,
            train_seconds=self.seconds,
            step_seconds=statistics.median(self.step_seconds or [0.0]),
            peak_bytes=peak_memory(device),
            device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            ranks=self.ranks.size,
            numerics=" ".join(sorted(self.trainer.modes)),
        )
        spec = self.plan.initial_model(self.trial)
        config = TrainingConfig(
            model=spec.model,
            train=self.trainer.recipe,
            seed=self.trial.seed,
            input=spec.input,
            classes=spec.classes,
            data=self.suite.train,
        )
        # Scores can be here only if an earlier train.h5 was damaged. They belong to other weights.
        for stale in (*self.folder.all_scores(), *self.folder.all_journals()):
            stale.unlink(missing_ok=True)
        if status == "done":
            weights = self.trainer.model.net.state_dict()
            tensors.save(self.folder.weights, {name: value.cpu() for name, value in weights.items()})
        with hdf5.create(self.folder.pruned(self.plan.search) if status == "pruned" else self.folder.training) as file:
            file.attrs.update(
                trial=self.trial.id, config=to_json(config), data_fingerprint=self.suite.train.fingerprint
            )
            file["summary"] = hdf5.table_of_rows(Summary, [summary])
            file["loss_curve"] = curve
            if self.norms:
                file["epoch_norms"] = hdf5.table_of_rows(EpochNorms, self.norms)
        self.folder.resume.unlink(missing_ok=True)
