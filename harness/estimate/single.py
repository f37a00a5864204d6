"""Running estimators on one model's outputs, and saying which of them the inputs cannot serve."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from oodcast.datasets import Images
from oodcast.datasets.meta import MetaSets
from oodcast.estimators import Outputs, Score, Source, SweepEstimator
from oodcast.estimators.base import NEEDS
from oodcast.estimators.registry import BUILT_IN, AnyEstimator
from oodcast.harness.errors import BadInput, blame
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.panel import Entrant, calibrate
from oodcast.harness.score.subject import model_outputs
from oodcast.harness.train.ranks import Ranks
from oodcast.models import Classifier

RECOMMENDED = "cot+ts"
SUBSET = 1000
SLOW = "it costs many forward passes, so it runs only when asked for"


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is known of the model. It is also the `Net` that estimators get."""

    source: Outputs
    labels: Tensor
    target: Outputs
    has_features: bool
    training: Callable[[], Outputs] | None = None
    training_labels: Tensor | None = None
    model: Classifier | None = None
    """With it, the outputs have their images too."""
    ranks: Ranks = field(default_factory=lambda: Ranks(torch.device("cpu")))
    seed: int = 0

    def lacks(self, method: AnyEstimator) -> str:
        has = {"logits": True, "features": self.has_features, "net": self.model, "training_data": self.training}
        needs = [*method.needs, *(["net"] if isinstance(method, Score) else [])]
        missing = [NEEDS.get(need, need) for need in dict.fromkeys(needs) if not has.get(need)]
        return f"it needs {' and '.join(missing)}" if missing else ""

    def trained(self) -> Classifier:
        return self.model or _absent("net")

    def run(self, images: Images) -> Outputs:
        return model_outputs(self.trained, lambda: images, None, True, self.ranks)

    def copy(self) -> nn.Module:
        return copy.deepcopy(self.trained()).eval()

    def training_outputs(self, count: int) -> Outputs:
        return (self.training or _absent("training_data"))().rows(slice(count))

    def training_data(self, count: int) -> tuple[Tensor, Tensor]:
        labels = _absent("training_data") if self.training_labels is None else self.training_labels
        return self.training_outputs(count).images, labels[:count].clone()

    def fine_tune(self, images: Tensor, labels: Tensor, *, steps: int, lr: float, batch_size: int) -> nn.Module:
        _absent("initial_weights")


def _absent(need: str) -> NoReturn:
    raise ValueError(f"it needs {NEEDS[need]}")


def chosen_methods(names: Sequence[str]) -> dict[str, AnyEstimator]:
    """The recommended one, then those asked for. `all`, or none, is every built-in one with its +ts form."""
    everything = [name for name in BUILT_IN if name != "source_accuracy"]
    everything += [f"{name}+ts" for name in everything if not isinstance(BUILT_IN[name](), SweepEstimator)]
    references = [
        each for name in names or ["all"] for each in (["source_accuracy", *everything] if name == "all" else [name])
    ]
    with blame("--estimator"):
        methods = [build_method(absolute_code(name), {}) for name in dict.fromkeys([RECOMMENDED, *references])]
    if len({method.name for method in methods}) < len(methods):
        raise BadInput("--estimator: two of them have one name")
    return {method.name: method for method in methods}


def run_estimators(
    evidence: Evidence, methods: dict[str, AnyEstimator], *, quick: bool, meta_sets: int
) -> dict[str, Any]:
    """The answer, in the form of `oodcast estimate --json`."""
    if meta_sets < 4:
        raise BadInput(f"a regression needs at least 4 meta-sets, not {meta_sets}")
    known, target, ranks = evidence.source, evidence.target, evidence.ranks
    source = Source(known.logits, evidence.labels, lambda: known.features, lambda: known.images, evidence)
    skipped, entrants = {}, {}
    for name, method in methods.items():
        if reason := evidence.lacks(method) or (
            SLOW if quick and (isinstance(method, Score) or "net" in method.needs) else ""
        ):
            skipped[name] = reason
        else:
            entrants[name] = Entrant(method, source, evidence.seed)
    size = min(SUBSET, len(source), len(target))
    sets, base = MetaSets(kind="pool", count=len(source), size=size, seed=evidence.seed), cache(lambda: known.images)
    scores = [(entrant, size) for entrant in entrants.values() if isinstance(entrant.method, Score)]
    calibrate(scores, meta_sets, lambda i: (evidence.run(sets.images(i, base())), evidence.labels[sets.rows(i)]), ranks)
    found = {name: entrant.predict(target, size, ranks) for name, entrant in entrants.items()}
    if found[RECOMMENDED].error:
        raise BadInput(f"{RECOMMENDED} failed: {found[RECOMMENDED].error}")
    return {
        "recommended": RECOMMENDED,
        "estimates": {name: {"accuracy": each.accuracy} for name, each in found.items() if not each.error},
        "skipped": skipped | {name: each.error for name, each in found.items() if each.error},
    }
