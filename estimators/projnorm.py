"""Projection norm."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from oodcast.estimators.base import Outputs, Score, Source

PUBLISHED_STEPS = 500


class ProjNorm(Score):
    """The distance between two fine-tunings of the model's initial weights.

    One is trained on the subset with the model's predictions as labels, the other as long on labelled
    training data. The distance is Euclidean, over parameters and not buffers. Each subset costs a training
    run, so `steps` and `meta_sets` can be lowered; the method is then labelled as reduced.
    """

    name = "projnorm"
    needs = ("net", "training_data", "initial_weights")

    def __init__(
        self,
        steps: int = PUBLISHED_STEPS,
        meta_sets: int | None = None,
        lr: float = 1e-3,
        batch_size: int = 128,
        micro_batch: int | None = None,
    ) -> None:
        if micro_batch is not None and micro_batch < 4:
            raise ValueError(f"micro_batch must be at least 4, not {micro_batch}")
        self.meta_sets = meta_sets
        self.recipe: dict[str, Any] = {"steps": steps, "lr": lr, "batch_size": batch_size, "micro_batch": micro_batch}
        cuts = [f"{steps} of {PUBLISHED_STEPS} steps"] if steps < PUBLISHED_STEPS else []
        self.reduced = ", ".join(cuts + ([f"{meta_sets} meta-sets"] if meta_sets else []))

    def fit(self, source: Source) -> None:
        self.net = source.net
        self.reference = _weights(self.net.fine_tune_on_training_data(**self.recipe))

    def score(self, subset: Outputs) -> list[float]:
        tuned = self.net.fine_tune(subset.images, subset.logits.argmax(1), **self.recipe)
        return [(_weights(tuned) - self.reference).double().norm().item()]


def _weights(model: nn.Module) -> Tensor:
    return parameters_to_vector(each.detach().contiguous() for each in model.parameters())
