"""Scoring estimators on a benchmark's stored outputs, by the same path as in a sweep."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from oodcast.datasets import Images
from oodcast.estimators.base import FROM_LOGITS, NEEDS
from oodcast.estimators.progress import tracked
from oodcast.harness.code import is_user_code
from oodcast.harness.errors import BadInput, Unavailable, WorkFailed
from oodcast.harness.plan.images import read_images_again
from oodcast.harness.plan.scenarios import scenario_label
from oodcast.harness.reduce.agreement import compared
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.context import Sets
from oodcast.harness.runtime.devices import pick_device
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.model import ModelUnderTest
from oodcast.harness.score.progress import Progress
from oodcast.harness.score.scoring import ScoreRequest, score_model
from oodcast.harness.spec.plan import EstimatorInfo, SetInfo, Trial
from oodcast.harness.spec.settings import NO_SHIFT
from oodcast.harness.store.benchmark import Benchmark
from oodcast.harness.store.records import Interval
from oodcast.harness.store.rows import Cell, cell_of
from oodcast.harness.store.scores import Stored
from oodcast.harness.store.user_cache import UserCache
from oodcast.models import Classifier

NO_IMAGES = "it asks for features, images or the net"
NO_INTERVAL = Interval("", math.nan, math.nan, "")


def needs_the_whole(name: str, reason: str) -> BadInput:
    return BadInput(
        f"{name}: {reason}, and this benchmark holds logits alone. `oodcast bench --build --out FOLDER` builds the "
        "whole one, which takes hours. Then add `--from FOLDER` to this command, or `--from` someone else's archive. "
        "An estimator that reads images and never runs the net needs only data.root=DATA"
    )


def target_label(source: str, target: SetInfo) -> str:
    """A target's name among those of all sources."""
    if target.scenario == scenario_label(NO_SHIFT):
        return f"{source} [{target.scenario}]"
    return f"{source} to {target.name}"


@dataclass
class _InBenchmark(Stored):
    """A trial's arrays, read from the benchmark."""

    source: Callable[[str], NDArray[Any]] | None = None

    def array(self, name: str) -> NDArray[Any]:
        assert self.source
        return self.source(name)


class BenchmarkSource:
    """The nets of one source. Images are read from the data root when an estimator first asks for one."""

    def __init__(self, benchmark: Benchmark, name: str, data_root: str | None) -> None:
        self.benchmark, self.name, self.ranks = benchmark, name, Ranks(pick_device(0))
        plan = benchmark.index.plans[name]
        self.plan = replace(plan, config=replace(plan.config, data=replace(plan.config.data, root=data_root)))
        self.loaded = cache(partial(read_images_again, self.plan, None))
        self.sets, self.cache = Sets(self._images, self._labels, self.ranks.device), UserCache()
        self.has_images = benchmark.is_whole or data_root is not None

    def _images(self, fingerprint: str) -> Images:
        if not self.has_images:
            raise Unavailable(NO_IMAGES)
        return self.loaded().sets[fingerprint].images

    def _labels(self, fingerprint: str) -> Tensor:
        if f"labels/{fingerprint}.npy" in self.benchmark.names:
            return torch.from_numpy(self.benchmark.array(f"labels/{fingerprint}")).long()
        if not self.has_images:
            raise Unavailable(NO_IMAGES)
        return self.loaded().sets[fingerprint].labels

    def _net(self, trial: Trial, *, trained: bool) -> Classifier:
        if not self.benchmark.is_whole:
            raise Unavailable(NO_IMAGES)
        spec = self.plan.initial_model(trial)
        # The archive may be someone else's, so no file that it names is run.
        if is_user_code(spec.model.name):
            raise BadInput(f"{self.benchmark.path} names a model in a file")
        if not trained:
            return nets.load(spec, self.ranks.device, trial.seed)
        model = nets.load(replace(spec, model=replace(spec.model, pretrained=False)))
        weights = self.benchmark.weights(trial.id)
        model.net.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        return model.to(self.ranks.device)

    def _array(self, trial: Trial, name: str) -> NDArray[Any]:
        return self.benchmark.array(f"trials/{trial.id}/{name}")

    def model(self, trial: Trial) -> ModelUnderTest:
        return ModelUnderTest(
            sets=self.sets,
            ranks=self.ranks,
            supplies=frozenset(NEEDS),
            load=cache(partial(self._net, trial, trained=True)),
            load_initial=cache(partial(self._net, trial, trained=False)),
            frozen_backbone=self.plan.recipe(trial).freeze_backbone,
            train=self.plan.suite(trial).train,
            cache=self.cache,
        )

    def logits(self, trial: Trial, info: SetInfo) -> Tensor:
        whole = torch.from_numpy(self._array(trial, f"logits/{info.drawn_from or info.fingerprint}"))
        return whole[list(info.rows)] if info.drawn_from else whole

    def cells(self, trial: Trial, estimators: list[EstimatorInfo]) -> Iterator[tuple[str, Cell]]:
        """With the name of each one's estimator."""
        plan, suite, model = self.plan, self.plan.suite(trial), self.model(trial)
        places = dict.fromkeys(self.benchmark.arrays_of(trial.id), self.benchmark.path)
        progress = Progress(self.ranks, _InBenchmark(places=places, source=partial(self._array, trial)))
        for index, subset in enumerate(suite.class_subsets):
            targets = [target for target in suite.targets if target.class_subset == index]
            wanted: dict[str, Any] = {"targets": targets, "estimators": estimators, "meta": plan.config.meta}
            score_model(model, ScoreRequest(source=subset, seed=trial.seed, **wanted), self.cache, progress)
        for name, reason in progress.postponed.items():
            raise needs_the_whole(name, NO_IMAGES) if NO_IMAGES in reason else WorkFailed(f"{name}: {reason}")
        labels = {target.name: target_label(self.name, target) for target in suite.targets}
        for row in progress.estimates.values():
            _, *interval = progress.intervals.get(row.key, NO_INTERVAL)
            seconds = row.seconds + row.fit_seconds / len(suite.targets)
            figures = row.predicted, *interval, row.r2, row.meta_error, seconds, row.error
            yield row.estimator, cell_of(trial.id, labels[row.target], *figures)

    def compared_cells(self, trials: list[Trial], info: EstimatorInfo) -> Iterator[Cell]:
        """Of an estimator that compares the nets of a suite."""
        for suite in self.plan.suites:
            own = [trial for trial in trials if self.plan.suite(trial) is suite]
            for target in suite.targets if own else []:
                validation = suite.class_subsets[target.class_subset].validation
                assert validation is not None
                source, shifted = (self._predictions(own, each) for each in (validation, target))
                for row in compared(info, own, source, self.sets.labels(validation), shifted).itertuples():
                    cell = cell_of(row.trial, target_label(self.name, target), row.predicted)
                    yield cell._replace(seconds=row.seconds, note=row.error)

    def _predictions(self, trials: list[Trial], info: SetInfo) -> Tensor:
        return torch.stack([self.logits(trial, info).argmax(1) for trial in trials])


def score_benchmark(
    benchmark: Benchmark, estimators: list[EstimatorInfo], sources: list[str], data_root: str | None
) -> dict[str, list[Cell]]:
    """The cells of each estimator, by its name."""
    # With the data, an estimator that reads images and never runs the net needs no weights.
    served = FROM_LOGITS if data_root is None else FROM_LOGITS | {"net", "training_data"}
    for info in estimators:
        if not benchmark.is_whole and (lacking := [NEEDS[need] for need in info.needs if need not in served]):
            raise needs_the_whole(info.name, f"it needs {' and '.join(lacking)}")
    found: dict[str, list[Cell]] = {info.name: [] for info in estimators}
    cells = benchmark.tables["cells"]
    eligible = set(cells.loc[cells["eligible"], "trial"])
    for name in tracked(sources, "Scoring"):
        source = BenchmarkSource(benchmark, name, data_root)
        if any({"net", "training_data"} & set(info.needs) for info in estimators):
            source.loaded()
        trials = [trial for trial in source.plan.trials if trial.id in eligible]
        for info in (info for info in estimators if info.kind == "sweep"):
            found[info.name] += source.compared_cells(trials, info)
        for trial in trials:
            for estimator, cell in source.cells(trial, [info for info in estimators if info.kind != "sweep"]):
                found[estimator].append(cell)
    return found
