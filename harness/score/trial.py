"""Adding to a trained trial the evaluations and estimates that it lacks, as one new file."""

import time
from functools import cache, partial

import torch

from oodcast.estimators.base import NEEDS
from oodcast.harness.code import digest
from oodcast.harness.errors import Unavailable
from oodcast.harness.runtime.context import Context, peak_memory
from oodcast.harness.runtime.forward import UNKNOWN, metrics
from oodcast.harness.runtime.nets import NO_WEIGHTS
from oodcast.harness.score.model import ModelUnderTest
from oodcast.harness.score.progress import SCRATCH, Progress
from oodcast.harness.score.scoring import ScoreRequest, score_model
from oodcast.harness.spec.plan import Share, Trial
from oodcast.harness.store import hdf5, journal
from oodcast.harness.store.files import to_json
from oodcast.harness.store.records import Estimate, Evaluation, Interval, read_summary
from oodcast.harness.store.scores import Stored
from oodcast.models import Classifier


def trial_model(context: Context, trial: Trial, trained: Classifier | None = None) -> ModelUnderTest:
    """The weights are read only if something needs more than the stored logits."""
    has_weights = context.ranks.on_rank_zero(context.run.trial(trial).weights.exists)
    return ModelUnderTest(
        sets=context.sets,
        ranks=context.ranks,
        supplies=frozenset(NEEDS if has_weights else ["logits"]),
        load=cache(lambda: trained or context.trained_model(trial)),
        load_initial=cache(partial(context.initial_model, trial)),
        frozen_backbone=context.plan.recipe(trial).freeze_backbone,
        fast_gpu=context.fast_gpu,
        train=context.plan.suite(trial).train,
        seed=trial.seed,
    )


def score_trial(context: Context, trial: Trial, trained: Classifier | None, share: Share) -> None:
    """The work of a share stays in its journal, for the job that has the whole trial."""
    plan, ranks, suite = context.plan, context.ranks, context.plan.suite(trial)
    started, model = time.monotonic(), trial_model(context, trial, trained)
    progress = _resumed(context, trial, share)
    status = ranks.on_rank_zero(lambda: read_summary(context.run.trial(trial).training).status)
    for index, subset in enumerate(suite.class_subsets if status == "done" else []):
        request = ScoreRequest(
            source=subset,
            targets=[target for target in suite.targets if target.class_subset == index],
            estimators=plan.estimators,
            meta=plan.config.meta,
            seed=trial.seed,
            keep_meta_logits=plan.meta_logits_bytes(suite, subset) > 0,
            keep_features=plan.config.store.features,
            keep_meta_images=subset.meta_fingerprint in plan.meta_images_bytes(),
            share=share,
        )
        score_model(model, request, context.cache, progress)
    if not share.is_whole:
        return
    undone = [info.name for info in plan.estimators if info.name in progress.postponed and not info.added]
    # The trial is done once it has a file named after the request, so unfinished work gets another name.
    name = digest(list(progress.arrays), list(progress.estimates)) if undone else plan.request(trial)
    if progress.arrays or progress.estimates or not undone:
        ranks.on_rank_zero(lambda: _write(context, trial, progress, name, time.monotonic() - started))
    if undone and "net" not in model.supplies and progress.postponed[undone[0]].startswith("it needs"):
        raise Unavailable(NO_WEIGHTS)
    if undone:
        raise Unavailable(f"{undone[0]} is to be tried again, after {progress.postponed[undone[0]]}")


def _resumed(context: Context, trial: Trial, share: Share) -> Progress:
    folder, ranks = context.run.trial(trial), context.ranks
    progress, own = Progress(ranks, ranks.on_rank_zero(lambda: Stored.read(folder))), folder.journal(share.index)
    for path in ranks.on_rank_zero(folder.all_journals):
        for entry in ranks.on_rank_zero(partial(journal.recover, path, own=path == own)):
            progress.add(entry)

    def save(entry: journal.Entry) -> None:
        journal.append(own, entry)
        context.stop.progressed = True

    progress.save = save if ranks.leads else None
    return progress


def _write(context: Context, trial: Trial, progress: Progress, name: str, seconds: float) -> None:
    plan, folder, evaluations = context.plan, context.run.trial(trial), []
    for info in {info.fingerprint: info for info in plan.suite(trial).evaluated}.values():
        if (logits := progress.arrays.get(f"logits/{info.fingerprint}")) is not None:
            found = metrics(torch.from_numpy(logits), context.sets.labels(info)) if info.labelled else UNKNOWN
            evaluations.append(Evaluation(info.fingerprint, info.name, info.images, *found))
    # The journal may come from a launch with other targets. Their logits are left out, as they have no evaluation.
    evaluated = {f"logits/{row.fingerprint}" for row in evaluations}
    kept = [key for key in progress.arrays if key in evaluated or not key.startswith((SCRATCH, "logits/"))]
    with hdf5.create(folder.scores(name)) as file:
        config = to_json({"meta": plan.config.meta, "estimators": plan.estimators})
        file.attrs.update(trial=trial.id, config=config, seconds=seconds, peak_bytes=peak_memory(context.ranks.device))
        file.attrs.update(meta_forward_seconds=progress.meta_forward_seconds)
        file["evaluations"] = hdf5.table_of_rows(Evaluation, evaluations)
        file["estimates"] = hdf5.table_of_rows(Estimate, list(progress.estimates.values()))
        if progress.intervals:
            file["intervals"] = hdf5.table_of_rows(Interval, list(progress.intervals.values()))
        file.update({key: progress.arrays[key] for key in kept})
    for path in folder.all_journals():
        path.unlink(missing_ok=True)
