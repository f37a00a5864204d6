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
from oodcast.estimators.witness.method import Witness
from oodcast.harness.errors import BadInput, blame, describe
from oodcast.harness.plan.paths import absolute_code
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.panel import Entrant, Prediction, calibrate
from oodcast.harness.score.subject import model_outputs
from oodcast.harness.train.ranks import Ranks
from oodcast.models import Classifier

RECOMMENDED = ("witness", "witness_scratch", "cot+ts")
"""The first that the inputs can serve."""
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
    training_images: Images | None = None
    training_labels: Tensor | None = None
    model: Classifier | None = None
    """With it, the outputs have their images too."""
    ranks: Ranks = field(default_factory=lambda: Ranks(torch.device("cpu")))
    seed: int = 0
    _shared: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        return self.ranks.device

    @property
    def has_training_data(self) -> bool:
        return self.training_images is not None and self.training_labels is not None

    def shared(self, key: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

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
        if self.training_images is None or self.training_labels is None:
            _absent("training_data")
        return self.training_images[:count].clone(), self.training_labels[:count].clone()

    def fine_tune(self, images: Tensor, labels: Tensor, *, steps: int, lr: float, batch_size: int) -> nn.Module:
        _absent("initial_weights")


def _absent(need: str) -> NoReturn:
    raise ValueError(f"it needs {NEEDS[need]}")


def chosen_methods(names: Sequence[str], backbone: str | None = None) -> dict[str, AnyEstimator]:
    """The recommended ones, then those asked for. `all`, or none, is every built-in one with its +ts form."""
    everything = [name for name in BUILT_IN if name != "source_accuracy"]
    everything += [f"{name}+ts" for name in everything if not isinstance(BUILT_IN[name](), SweepEstimator | Witness)]
    references = [
        each for name in names or ["all"] for each in (["source_accuracy", *everything] if name == "all" else [name])
    ]
    with blame("--estimator"):
        options = {"witness": {"backbone": backbone}} if backbone else {}
        methods = [
            build_method(absolute_code(name), options.get(name, {}))
            for name in dict.fromkeys([*RECOMMENDED, *references])
        ]
    if len({method.name for method in methods}) < len(methods):
        raise BadInput("--estimator: two of them have one name")
    return {method.name: method for method in methods}


def run_estimators(
    evidence: Evidence, methods: dict[str, AnyEstimator], *, asked: Sequence[str], meta_sets: int
) -> dict[str, Any]:
    """The answer, in the form of `oodcast estimate --json`. The costly methods run if `asked` names them."""
    if meta_sets < 4:
        raise BadInput(f"a regression needs at least 4 meta-sets, not {meta_sets}")
    known, target, ranks = evidence.source, evidence.target, evidence.ranks
    source = Source(known.logits, evidence.labels, lambda: known.features, lambda: known.images, evidence)
    skipped, entrants = {}, dict[str, Entrant]()
    for name, method in methods.items():
        costly = isinstance(method, Score) or "net" in method.needs
        # witness_scratch stands in where witness has failed, and otherwise runs only if it is named.
        stands_in = (not asked or "witness" in asked) and all(each.fitted.error for each in entrants.values())
        wanted = (stands_in or name in asked or "all" in asked) if name in RECOMMENDED else bool(asked)
        if reason := evidence.lacks(method) or (SLOW if costly and not wanted else _unprepared(method)):
            skipped[name] = reason
        else:
            entrants[name] = Entrant(method, source, evidence.seed)
    size = min(SUBSET, len(source), len(target))
    sets, base = MetaSets(kind="pool", count=len(source), size=size, seed=evidence.seed), cache(lambda: known.images)
    scores = [(entrant, size) for entrant in entrants.values() if isinstance(entrant.method, Score)]
    calibrate(scores, meta_sets, lambda i: (evidence.run(sets.images(i, base())), evidence.labels[sets.rows(i)]), ranks)
    found = {name: entrant.predict(target, size, ranks) for name, entrant in entrants.items()}
    estimates = {name: _entry(each) for name, each in found.items() if not each.error}
    skipped |= {name: each.error for name, each in found.items() if each.error}
    if not (served := [name for name in RECOMMENDED if name in estimates]):
        raise BadInput(f"{RECOMMENDED[-1]} failed: {skipped[RECOMMENDED[-1]]}")
    return {"recommended": served[0], "estimates": estimates, "skipped": skipped}


def _unprepared(method: AnyEstimator) -> str:
    try:
        method.prepare()  # type: ignore[union-attr]
    except Exception as error:  # A user's own code can raise anything.
        return describe(error).removeprefix("ValueError: ")
    return ""


def _entry(prediction: Prediction) -> dict[str, Any]:
    bounds = zip(("low", "high", "doubt"), prediction.bounds or (), strict=False)
    return {"accuracy": prediction.accuracy} | {key: value for key, value in bounds if value != ""}
