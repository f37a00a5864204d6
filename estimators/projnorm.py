"""Projection norm."""

from torch import Tensor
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
    ) -> None:
        self.steps, self.meta_sets, self.lr, self.batch_size = steps, meta_sets, lr, batch_size
        cuts = [f"{steps} of {PUBLISHED_STEPS} steps"] if steps < PUBLISHED_STEPS else []
        self.reduced = ", ".join(cuts + ([f"{meta_sets} meta-sets"] if meta_sets else []))

    def fit(self, source: Source) -> None:
        self.net = source.net
        self.reference = self._tuned(*self.net.training_data(self.steps * self.batch_size))

    def score(self, subset: Outputs) -> list[float]:
        return [(self._tuned(subset.images, subset.logits.argmax(1)) - self.reference).double().norm().item()]

    def _tuned(self, images: Tensor, labels: Tensor) -> Tensor:
        model = self.net.fine_tune(images, labels, steps=self.steps, lr=self.lr, batch_size=self.batch_size)
        return parameters_to_vector(p.detach().contiguous() for p in model.parameters())
