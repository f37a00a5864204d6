"""`oodcast.load_model`."""

from os import PathLike
from pathlib import Path

from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime import nets
from oodcast.harness.store.run import TrialFolder
from oodcast.models import Classifier


def load_model(trial: str | PathLike[str]) -> Classifier:
    """A trial's net in eval mode, on the CPU. It takes pixels from 0 to 255, and its `net` takes normalised ones."""
    folder = TrialFolder(Path(trial).expanduser())
    if not (folder.training.exists() and folder.weights.exists()):
        raise BadInput(f"{folder.path} is not the folder of a trial with its weights")
    with as_bad_input(str(folder.path)):
        return nets.load(nets.trained_spec(folder))
