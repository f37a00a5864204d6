"""A trained net, from its trial's folder alone."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from oodcast.datasets import Shape
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.schema import ModelConfig
from oodcast.harness.store.records import read_config
from oodcast.harness.store.run import TrialFolder
from oodcast.harness.train.nets import architecture
from oodcast.models import Classifier
from oodcast.models.checkpoints import load_checkpoint, read_checkpoint


def load_trial(trial: TrialFolder, weights: Path) -> tuple[Classifier, Shape, list[str]]:
    """The model, the shape of its images and the names of its classes."""
    config = read_config(trial.training)
    mean, std = config["input"].pop("mean"), config["input"].pop("std")
    shape, model = Shape(**config["input"]), replace(ModelConfig(**config["model"]), pretrained=False)
    net = architecture(model, len(config["classes"]), shape.channels, shape.size)
    load_checkpoint(net, read_checkpoint(weights))
    return Classifier(net, mean, std).eval(), shape, config["classes"]


def load_model(trial: str | PathLike[str]) -> Classifier:
    """A trial's net in eval mode, on the CPU. It takes pixels from 0 to 255, and its `net` takes normalised ones."""
    folder = TrialFolder(Path(trial).expanduser())
    if not (folder.training.exists() and folder.weights.exists()):
        raise BadInput(f"{folder.path} is not the folder of a trial with its weights")
    return load_trial(folder, folder.weights)[0]
