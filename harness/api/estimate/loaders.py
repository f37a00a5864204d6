"""A module, with the caller's own batches of its inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from oodcast.datasets.arrays import class_names, image_and_label, numbered, plain_labels
from oodcast.datasets.pixels import digests_of
from oodcast.harness.api.estimate.arrays import check_features, checked_source, shuffled_part
from oodcast.harness.api.estimate.inputs import Inputs, Part
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime.logits import check_logits
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.score.class_order import named_order, renumbered
from oodcast.harness.score.source_check import SourceCheck
from oodcast.models import Classifier
from oodcast.models.outputs import ambiguity, run_net

BATCH = 64
CAUSES = [
    "the loader resizes or normalises otherwise than the model's training did",
    "the loader numbers the classes otherwise, as ImageFolder does when a class has no folder",
    "the model's trained weights were not loaded",
]


def as_arrays(data: Any) -> dict[str, Any] | None:
    """For one array of all the images, or a pair of that and their labels."""
    if isinstance(data, Tensor | np.ndarray):
        return {"images": data}
    if isinstance(data, tuple) and len(data) == 2 and isinstance(data[0], Tensor | np.ndarray):
        labels = plain_labels(data[1].cpu() if isinstance(data[1], Tensor) else data[1])
        if labels.ndim < data[0].ndim and labels.shape[:1] == data[0].shape[:1]:
            return {"images": data[0], "labels": labels}
    return None


def _batches(data: Any) -> Iterable[Any]:
    if arrays := as_arrays(data):
        starts = range(0, len(arrays["images"]), BATCH)
        return ({key: each[start : start + BATCH] for key, each in arrays.items()} for start in starts)
    if isinstance(data, list) and data and (label := image_and_label(data[0])[1]) is not None and np.ndim(label) == 0:
        return DataLoader(data, BATCH)  # type: ignore[arg-type]  # These are single items, and not batches.
    if isinstance(data, Dataset) or hasattr(data, "column_names"):  # Hugging Face's sets have column names.
        return DataLoader(data, BATCH)
    batches: Iterable[Any] = data
    return batches


@dataclass(frozen=True)
class _Runner:
    model: nn.Module
    pixels: Classifier | None
    """The model with the loaders' normalisation, if that is known."""
    device: torch.device
    classes: int
    scales: dict[str, str] = field(default_factory=dict)
    """By set, the range that its inputs seem to have."""
    warnings: list[str] = field(default_factory=list)

    def run(self, name: str, data: Any) -> tuple[dict[str, Tensor], Any]:
        """The logits, digests, and any features and images, and then the labels as they were given."""
        parts: dict[str, list[Tensor]] = {"logits": [], "features": [], "images": [], "digests": [], "ends": []}
        labels = []
        with as_bad_input(name), torch.no_grad():
            for inputs, given in map(image_and_label, _batches(data)):
                for key, value in self._outputs(torch.as_tensor(inputs).to(self.device)):
                    parts[key].append(value.cpu())
                if given is not None:
                    labels.append(np.asarray(given.cpu() if isinstance(given, Tensor) else given))
            if not parts["logits"]:
                raise ValueError("it gives no batch")
        whole = {key: torch.cat(each) for key, each in parts.items() if each}
        self._check_scale(name, float(whole["ends"].min()), float(whole["ends"].max()))
        check_logits(f"the model on {name}", whole["logits"])
        if "features" in whole:
            check_features(name, whole["features"], len(whole["logits"]))
        return whole, labels

    def _check_scale(self, name: str, low: float, high: float) -> None:
        if low < -0.2:
            self.scales[name] = "normalised"
        elif high > 20 or 0 < high <= 1.25:
            self.scales[name] = "from 0 to 255" if high > 20 else "from 0 to 1"
        if len(set(self.scales.values())) > 1:
            found = ", and ".join(f"those of {each} are {scale}" for each, scale in self.scales.items())
            raise BadInput(f"the sets' inputs differ in scale: {found}. Give them all the same transform")

    def _outputs(self, inputs: Tensor) -> Iterator[tuple[str, Tensor]]:
        yield "ends", torch.stack(inputs.float().aminmax())
        yield "digests", digests_of(inputs.float().cpu())
        if self.pixels:
            levels = (inputs - self.pixels.offset) / self.pixels.gain
            if levels.min() < -1 or levels.max() > 256:
                raise ValueError("its pixels fall outside 0 to 1 when `normalisation` is undone")
            yield "images", levels.round().clamp(0, 255).byte()
        features, logits, _, choices = run_net(self.model, inputs, self.classes)
        self.warnings[:] = ambiguity(choices)
        yield "logits", logits.double()
        if features.shape[1]:
            yield "features", features.float()


def _part(name: str, found: dict[str, Tensor], labels: Tensor | None = None) -> Part:
    return shuffled_part(
        name,
        found["logits"],
        found.get("features"),
        labels=labels,
        images=found.get("images"),
        digests=found["digests"],
    )


def _training_labels(data: Any, labels: Any, count: int, check: SourceCheck) -> Tensor:
    """Numbers without names are positions among the logits."""
    values, names = np.concatenate(labels), class_names(data)
    if not (names and named_order(check.classes, names)):
        names = None if values.dtype.kind in "US" else check.classes
    positions, classes = numbered(values, count, names)
    if not (order := named_order(check.classes, classes)):
        raise ValueError("it has classes that the model lacks")
    return renumbered(positions, classes, order)


def inputs_of_loaders(
    model: nn.Module,
    source: Any,
    targets: dict[str, Any],
    train: Any,
    stated: dict[str, Any],
    *,
    allow_weak: bool,
) -> Inputs:
    device = next(model.parameters(), torch.empty(0)).device
    pixels = Classifier(model, stated["mean"], stated["std"]).to(device) if {"mean", "std"} <= stated.keys() else None
    runner = _Runner(model, pixels, device, len(stated.get("classes", ())))
    known, labels = runner.run("source", source)
    if not labels:
        raise BadInput("source: its batches must have both inputs and labels")
    names, own = class_names(source), stated.get("classes")
    values = np.concatenate(labels)
    if own and names and values.dtype.kind in "iu" and values.max() < len(names):
        values = np.array(names)[values]  # The loader's numbers may not be the model's, but its names are.
    check = checked_source("source", values, known["logits"], own or names, CAUSES, allow_weak=allow_weak)
    training = None
    if train is not None:
        found, labels = runner.run("train", train)
        with as_bad_input("train"):
            taught = _training_labels(train, labels, len(found["logits"]), check) if pixels and labels else None
        training = _part("train", found, taught)
    return Inputs(
        source=_part("source", known, check.labels),
        targets=[_part(name, runner.run(name, data)[0]) for name, data in targets.items()],
        train=training,
        check=check,
        has_features="features" in known,
        model=pixels,
        ranks=Ranks(device),
        warnings=runner.warnings,
        used={key: stated[key] for key in ("mean", "std") if pixels},
    )
