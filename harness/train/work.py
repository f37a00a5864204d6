"""Doing whatever one trial still lacks."""

from oodcast.harness.plan.model import Trial
from oodcast.harness.score.trial import Scoring
from oodcast.harness.store.files import Damaged
from oodcast.harness.store.records import read_summary
from oodcast.harness.train.context import Context
from oodcast.harness.train.trial import Training


def work_on(context: Context, trial: Trial) -> None:
    folder, ranks = context.run.trial(trial), context.ranks
    try:
        model = None if ranks.decide(folder.training.exists) else Training(context, trial).run()
        if ranks.decide(folder.training.exists):  # A pruned trial has no such file.
            scoring = Scoring(context, trial, model)
            if ranks.decide(lambda: read_summary(folder.training)).status == "done":
                scoring.run()
            ranks.decide(scoring.write)
    except Damaged as damage:
        damage.set_aside()
        if damage.path == folder.weights:
            Damaged(folder.training, damage).set_aside()
        raise
    context.stop.progressed = True
    if ranks.leads and not context.plan.store.weights:
        folder.weights.unlink(missing_ok=True)
