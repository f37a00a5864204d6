"""The cells of the benchmark as estimators meet them, with their labels. The images are read from $OODCAST_DATA."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from oodcast.estimators import Outputs, Source
from oodcast.harness.api.bench.entry import SHIPPED
from oodcast.harness.api.bench.scoring import BenchmarkSource, target_label
from oodcast.harness.store.benchmark import Benchmark

AS_GIVEN = "as given"


@dataclass(frozen=True)
class Cell:
    facts: dict[str, str]
    """Its kind of data, scenario, trial, model and target."""
    target: Outputs
    labels: Tensor

    @property
    def correct(self) -> Tensor:
        return self.target.logits.argmax(1) == self.labels


def nets() -> Iterator[tuple[Source, list[Cell]]]:
    """For each net, its source and its cells. The witnesses' work is kept in the cache of `oodcast estimate`."""
    benchmark = Benchmark(SHIPPED)
    for name in benchmark.index.plans:
        part = BenchmarkSource(benchmark, name, os.environ["OODCAST_DATA"])
        for trial in part.plan.trials:
            suite, sets = part.plan.suite(trial), part.sets
            facts = {"kind": suite.kind, "trial": trial.id, "model": trial.settings["search.variant"]}
            cells = [
                Cell(
                    facts | {"scenario": info.scenario or AS_GIVEN, "target": target_label(name, info)},
                    Outputs(part.logits(trial, info), images=partial(sets.images, info)),
                    sets.labels(info),
                )
                for info in suite.targets
            ]
            known = suite.validation
            assert known is not None
            images = partial(sets.images, known)
            yield Source(part.logits(trial, known), sets.labels(known), images=images, net=part.model(trial)), cells
