"""`oodcast.load_model`."""

from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from oodcast.harness.code import forget_files
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.runtime import nets
from oodcast.harness.spec.model import Preprocessing
from oodcast.harness.store.run import TrialFolder
from oodcast.models import Classifier


class LoadedModel(Classifier):
    """It refuses images that it was not trained for, on which it would be at chance without a word."""

    def __init__(self, model: Classifier, given: Preprocessing) -> None:
        super().__init__(model.net, given.mean, given.std, model.channels_last, model.classes)
        self.input = given

    def normalise(self, images: Tensor) -> Tensor:
        images = torch.as_tensor(images)
        shape = (self.input.channels, self.input.size, self.input.size)
        if images.shape[1:] != shape:
            raise ValueError(f"this model takes images of n x {' x '.join(map(str, shape))}, not {tuple(images.shape)}")
        if images.numel() and images.is_floating_point():
            low, high = (float(each) for each in images.detach().aminmax())
            # Resampling can carry pixels somewhat past their range.
            if not -high / 4 <= low <= high <= 320 or 0 < high <= 3:
                raise ValueError(
                    f"this model takes pixels from 0 to 255, as in uint8, but these run from {low:.3g} to {high:.3g}. "
                    "Multiply the result of ToTensor() by 255, or give normalised images to its `net`"
                )
        return super().normalise(images)


def load_model(trial: str | PathLike[str]) -> LoadedModel:
    """A trial's net in eval mode, on the CPU. It takes pixels from 0 to 255, and its `net` takes normalised ones.

    Its `classes` are the names in the order of the logits, and its `input` has the size and the normalisation.
    """
    folder = TrialFolder(Path(trial).expanduser())
    if not (folder.training.exists() and folder.weights.exists()):
        raise BadInput(f"{folder.path} is not the folder of a trial with its weights")
    forget_files()
    with as_bad_input(str(folder.path)):
        spec = nets.trained_spec(folder)
        return LoadedModel(nets.load(spec), spec.input).eval()
