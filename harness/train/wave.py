"""A wave: trials of one net that share a GPU. MLPs are stacked, and other nets run as graphs on parallel streams."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import torch

from oodcast.harness.errors import DEVICE_ERROR, describe
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.stop import Interrupted
from oodcast.harness.spec.plan import Trial
from oodcast.harness.train.replay import side_stream
from oodcast.harness.train.stack import Stack, stack_key
from oodcast.harness.train.trainer import Trainer
from oodcast.harness.train.trial import Training
from oodcast.models import Classifier

MOST_LANES = 16


class LaneStream:
    """A stream with a random generator of its own. Graphs that shared one would overwrite each other's seeds."""

    def __init__(self, index: int) -> None:
        self.stream = side_stream(index)
        self.generator = torch.cuda.default_generators[torch.cuda.current_device()]
        self.state = self.generator.clone_state()
        torch.cuda.synchronize()

    @contextmanager
    def active(self) -> Iterator[None]:
        shared = self.generator.graphsafe_get_state()
        self.generator.graphsafe_set_state(self.state)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            self.generator.graphsafe_set_state(shared)


class Lane:
    """One trial, or one stack of trials."""

    def __init__(self, trainings: list[Training], index: int) -> None:
        self.trainings, self.stream = trainings, LaneStream(index)
        self.runner: Stack | Trainer | None = None
        self.width = 0

    def take_turn(self, models: dict[str, Classifier]) -> None:
        """Add the trials that have ended to `models`, and train a chunk of the others."""
        with self.stream.active():
            ended = [each for each in self.trainings if each.status]
            self.trainings = [each for each in self.trainings if not each.status]
            for each in ended:
                models[each.trial.id] = each.finish()
            if not self.trainings:
                self.runner = None
                return
            if self.runner is None or 2 * len(self.trainings) <= self.width:
                self.runner = None  # The old graph must go before another is captured on its stream.
                trainers = [each.trainer for each in self.trainings]
                self.runner, self.width = Stack(trainers) if trainers[1:] or self.width else trainers[0], len(trainers)
            self.runner.advance()
            for each in self.trainings:
                each.after_chunk()


def train_wave(context: Context, trials: list[Trial]) -> dict[str, Classifier]:
    """The models of the trials that came to their end.

    A trial that meets an error is left as its last checkpoint has it. It is then tried alone, where the error,
    if it comes again, is surely its own.
    """
    groups: dict[Hashable, list[Training]] = {}
    for trial in trials:
        with _left_on_error([trial]):
            training = Training(context, trial)
            key = stack_key(training.trainer)
            if key not in groups and len(groups) == MOST_LANES:
                break
            groups.setdefault(key, []).append(training)
    count, models = sum(map(len, groups.values())), dict[str, Classifier]()
    for group in groups.values():
        for training in group:
            training.start(company=count)
    lanes = [Lane(group, index) for index, group in enumerate(groups.values())]
    groups.clear()
    with context.stop.unsaved_work:
        while lanes:
            asked, going_on = context.stop.asked, []
            for lane in lanes:
                with _left_on_error([each.trial for each in lane.trainings]):
                    lane.take_turn(models)
                    going_on += [lane] if lane.trainings else []
            lanes = going_on
            if asked:  # Every trial has saved its checkpoint in this round.
                raise Interrupted
    wait_for_lanes()
    return models


def wait_for_lanes() -> None:
    torch.cuda.synchronize()


@contextmanager
def _left_on_error(trials: list[Trial]) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if DEVICE_ERROR.search(describe(error)):
            raise
        print(f"{len(trials)} of the wave's trials will be tried alone, after {describe(error)}", flush=True)
