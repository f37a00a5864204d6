"""Doing whatever one trial still lacks."""

from oodcast.harness.runtime.context import Context
from oodcast.harness.score.trial import score_trial
from oodcast.harness.spec.plan import WHOLE, Share, Trial
from oodcast.harness.store.files import Damaged
from oodcast.harness.train.trial import Training
from oodcast.models import Classifier


def work_on(context: Context, trial: Trial, model: Classifier | None = None, share: Share = WHOLE) -> None:
    """`model` is the trial's own, if it has just been trained."""
    folder, ranks = context.run.trial(trial), context.ranks
    try:
        if share.index is None and not ranks.on_rank_zero(folder.training.exists):
            model = Training(context, trial).run()
        if ranks.on_rank_zero(folder.training.exists):  # A pruned trial has no such file.
            score_trial(context, trial, model, share)
    except Damaged as damage:
        damage.set_aside()
        if damage.path == folder.weights:
            Damaged(folder.training, damage).set_aside()
        raise
    if share.is_whole:
        context.stop.progressed = True
        if ranks.leads and not context.plan.config.store.weights:
            folder.weights.unlink(missing_ok=True)
