"""`oodcast.estimate`: any module, with its own loaders."""

import copy
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from oodcast.estimators import Outputs
from oodcast.harness.errors import BadInput
from oodcast.harness.estimate.arrays import check_outputs, checked_labels, shuffled
from oodcast.harness.estimate.single import Evidence, chosen_methods, run_estimators
from oodcast.harness.score.methods import kept_random_state
from oodcast.harness.train.ranks import Ranks
from oodcast.models import Classifier
from oodcast.models.classifier import features_and_logits


def estimate(
    model: nn.Module,
    source: Iterable[Any],
    target: Iterable[Any],
    *,
    train: Iterable[Any] | None = None,
    estimators: Sequence[str] = (),
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None,
    meta_sets: int = 50,
) -> dict[str, Any]:
    """Estimate the model's accuracy on `target`, and answer as `oodcast estimate --json` does.

    `source` gives batches of (inputs, labels) that the model was not trained on. `target` and `train` give
    inputs, with or without labels, which are not read. The model and the random state are left as they were.

    Estimators that change the images need to know their pixels. For those, give the loaders' (mean, std) as
    `normalisation` and name them in `estimators`, or ask for `["all"]`. The images are then held in memory.
    """
    methods = chosen_methods([estimators] if isinstance(estimators, str) else estimators)
    model = copy.deepcopy(model).eval()
    ranks = Ranks(next(model.parameters(), torch.empty(0)).device)
    pixels = Classifier(model, *normalisation).to(ranks.device) if normalisation else None
    with kept_random_state():
        known, labels = _run("source", model, source, pixels, ranks)
        if labels is None:
            raise BadInput("source: its batches must be pairs of inputs and labels")
        evidence = Evidence(
            source=known,
            labels=checked_labels("source", labels, known.logits),
            target=shuffled(_run("target", model, target, pixels, ranks)[0]),
            has_features=_has_features(model),
            training=None if train is None else cache(lambda: shuffled(_run("train", model, train, pixels, ranks)[0])),
            model=pixels,
            ranks=ranks,
        )
        return run_estimators(evidence, methods, quick=not estimators, meta_sets=meta_sets)


def _has_features(model: nn.Module) -> bool:
    return hasattr(model, "forward_head") or any(type(layer) is nn.Linear for layer in model.modules())


@torch.no_grad()
def _run(
    name: str, model: nn.Module, batches: Iterable[Any], pixels: Classifier | None, ranks: Ranks
) -> tuple[Outputs, Tensor | None]:
    parts: dict[str, list[Tensor]] = {"logits": [], "features": [], "labels": [], "images": []}
    for batch in batches:
        inputs, *rest = batch if isinstance(batch, tuple | list) else [batch]
        inputs = inputs.to(ranks.device)
        if _has_features(model):
            features, logits = features_and_logits(model, inputs)
            parts["features"].append(features.float().cpu())
        else:
            logits = model(inputs)
        parts["logits"].append(logits.double().cpu())
        parts["labels"] += [torch.as_tensor(each).cpu() for each in rest[:1] if name == "source"]
        if pixels:
            levels = (inputs - pixels.offset) / pixels.gain
            if levels.min() < -1 or levels.max() > 256:
                raise BadInput(f"{name}: its pixels fall outside 0 to 1 when `normalisation` is undone")
            parts["images"].append(levels.round().clamp(0, 255).byte().cpu())
    if not parts["logits"]:
        raise BadInput(f"{name}: it gives no batch")
    whole = {key: torch.cat(each) for key, each in parts.items() if each}
    check_outputs(name, whole["logits"], whole.get("features"))
    return Outputs(whole["logits"], whole.get("features"), whole.get("images")), whole.get("labels")
