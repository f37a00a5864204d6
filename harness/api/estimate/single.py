"""Choosing the estimators for one model on one target, and saying which of them the inputs cannot serve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from oodcast.datasets import Images
from oodcast.estimators import Outputs, SweepEstimator
from oodcast.estimators.registry import BUILT_IN
from oodcast.estimators.witness.method import Witness
from oodcast.harness.errors import BadInput, describe
from oodcast.harness.plan.estimators import describe_estimators
from oodcast.harness.runtime.context import Sets
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.methods import build_method
from oodcast.harness.score.model import ModelUnderTest
from oodcast.harness.score.progress import Progress
from oodcast.harness.score.scoring import ScoreRequest, score_model
from oodcast.harness.spec.plan import ClassSubset, EstimatorInfo, Inherited, SetInfo
from oodcast.harness.spec.settings import MetaConfig, SweepConfig, check_bounds
from oodcast.harness.store.cache import Cache
from oodcast.models import Classifier

RECOMMENDED = ("witness", "witness_scratch", "cot+ts")
"""The recommendation is the first of these that the inputs can serve."""
SLOW = "it costs many forward passes, so it runs only when asked for"


@dataclass(frozen=True)
class Inputs:
    model: ModelUnderTest
    source: SetInfo
    target: SetInfo


def chosen_estimators(names: Sequence[str], backbone: str | None = None) -> list[EstimatorInfo]:
    """The recommended ones, then those asked for. `all`, or none, is every built-in one with its +ts form."""
    scalable = [name for name, make in BUILT_IN.items() if not isinstance(make(), SweepEstimator | Witness)]
    everything = [*BUILT_IN, *(f"{name}+ts" for name in scalable if name != "source_accuracy")]
    references = [each for name in names or ["all"] for each in (everything if name == "all" else [name])]
    config = SweepConfig(options={"witness": {"backbone": backbone}} if backbone else {})
    return describe_estimators([*RECOMMENDED, *references], config, Inherited())


def run_estimators(
    inputs: Inputs, estimators: list[EstimatorInfo], *, asked: Sequence[str], meta_sets: int
) -> dict[str, Any]:
    """The answer, in the form of `oodcast estimate --json`. The costly estimators run if `asked` names them."""
    meta, model, cache = MetaConfig(sets=meta_sets), inputs.model, Cache()
    check_bounds(meta, "meta-")
    request = ScoreRequest(
        source=ClassSubset(validation=inputs.source), targets=[inputs.target], estimators=[], meta=meta
    )
    progress, skipped = Progress(model.ranks), dict[str, str]()

    def score(chosen: list[EstimatorInfo], *, stand_in: bool) -> None:
        for info in chosen:
            costly = info.regressed or "net" in info.needs
            if info.name in RECOMMENDED:
                wanted = stand_in or info.name in asked or "all" in asked
            else:
                wanted = bool(asked)
            lacking = model.lacks([*info.needs, "net"] if info.regressed else info.needs)
            if reason := lacking or (SLOW if costly and not wanted else _unprepared(info)):
                skipped[info.name] = reason
        score_model(
            model, replace(request, estimators=[each for each in chosen if each.name not in skipped]), cache, progress
        )

    # witness_scratch stands in where witness has failed, and otherwise runs only if it is named.
    needs_witness = not asked or "witness" in asked
    score(estimators[:1], stand_in=needs_witness)
    score(estimators[1:], stand_in=needs_witness and all(row.error for row in progress.estimates.values()))
    estimates: dict[str, dict[str, Any]] = {}
    for row in progress.estimates.values():
        if row.error:
            skipped[row.estimator] = row.error
            continue
        estimates[row.estimator] = {"accuracy": row.predicted}
        if interval := progress.intervals.get(row.key):
            estimates[row.estimator] |= {"low": interval.low, "high": interval.high}
            if interval.doubt:
                estimates[row.estimator]["doubt"] = interval.doubt
    skipped |= progress.postponed
    if not (served := [name for name in RECOMMENDED if name in estimates]):
        raise BadInput(f"{RECOMMENDED[-1]} failed: {skipped[RECOMMENDED[-1]]}")
    return {"recommended": served[0], "estimates": estimates, "skipped": skipped}


def _unprepared(info: EstimatorInfo) -> str:
    try:
        build_method(info.reference, info.options).prepare()  # type: ignore[union-attr]
    except Exception as error:  # A user's own code can raise anything.
        return describe(error).removeprefix("ValueError: ")
    return ""


def given_inputs(
    outputs: dict[str, Outputs],
    labels: dict[str, Tensor],
    *,
    has_features: bool,
    ranks: Ranks,
    model: Classifier | None = None,
    images: dict[str, Images] | None = None,
) -> Inputs:
    """The dictionaries go by role: `source`, `target` and perhaps `train`. A `model` needs the `images` too."""
    images = images or {}
    sizes = {role: len(each) for role, each in (outputs | images).items()}
    infos = {
        role: SetInfo(name=role, fingerprint=role, images=size, labelled=role in labels) for role, size in sizes.items()
    }
    available = {"logits": True, "features": has_features, "net": model is not None, "training_data": "train" in sizes}
    under_test = ModelUnderTest(
        sets=Sets(images.__getitem__, lambda role: labels.get(role, torch.zeros(sizes[role], dtype=torch.int64))),
        ranks=ranks,
        supplies=frozenset(need for need, has in available.items() if has),
        load=None if model is None else lambda: model,
        train=infos.get("train"),
        given=outputs,
    )
    return Inputs(under_test, infos["source"], infos["target"])
