"""`oodcast.estimate`: any module, with its own loaders."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oodcast.datasets import Images
from oodcast.estimators import Outputs
from oodcast.harness.api.estimate.arrays import check_outputs, checked_labels, shuffle, shuffled
from oodcast.harness.api.estimate.single import chosen_estimators, given_inputs, run_estimators
from oodcast.harness.errors import BadInput
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.methods import kept_random_state
from oodcast.harness.spec.settings import MetaConfig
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
    meta_sets: int = MetaConfig.sets,
    backbone: str | None = None,
) -> dict[str, Any]:
    """Estimate the model's accuracy on `target`, and answer as `oodcast estimate --json` does.

    `source` gives batches of (inputs, labels) that the model was not trained on. `target` gives inputs, with
    or without labels, which are not read. `train` gives the training data. The model and the random state are left
    as they were.

    The witnesses, which give the best estimate and its interval, need the pixels, as do the estimators that change
    the images. For those, give the loaders' (mean, std) as `normalisation`. The images are then held in memory.
    """
    asked = [estimators] if isinstance(estimators, str) else estimators
    chosen = chosen_estimators(asked, backbone)
    model = copy.deepcopy(model).eval()
    ranks = Ranks(next(model.parameters(), torch.empty(0)).device)
    pixels = Classifier(model, *normalisation).to(ranks.device) if normalisation else None
    with kept_random_state():
        outputs, labels = {}, {}
        for role, batches in {"source": source, "target": target, "train": train}.items():
            if batches is not None:
                found, given = _run(role, model, batches, pixels, ranks)
                outputs[role] = shuffled(found)
                if given is not None and (pixels or role == "source"):
                    labels[role] = checked_labels(role, given, found.logits)[shuffle(len(found))]
        if "source" not in labels:
            raise BadInput("source: its batches must be pairs of inputs and labels")
        images: dict[str, Images] = {role: each.images for role, each in outputs.items() if pixels}
        inputs = given_inputs(
            outputs, labels, has_features=_has_features(model), ranks=ranks, model=pixels, images=images
        )
        return run_estimators(inputs, chosen, asked=asked, meta_sets=meta_sets)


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
        parts["labels"] += [torch.as_tensor(each).cpu() for each in rest[:1] if name != "target"]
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
