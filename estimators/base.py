"""What an estimator receives, and the two kinds of estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from oodcast.estimators.rowwise import by_blocks, fit_temperature, log_odds_of

NEEDS = {
    "logits": "logits",
    "features": "features",
    "net": "the model and images",
    "training_data": "the training data",
    "initial_weights": "the model's weights from before training, which only a sweep has",
    "sweep": "the other models of a sweep",
}
FROM_LOGITS = frozenset(["logits", "sweep"])
"""The needs that stored logits can meet."""
type Lazy = Tensor | Callable[[], Any] | None


def _resolve(value: Lazy, what: str) -> Tensor:
    if value is None:
        raise ValueError(f"these outputs come without {what}")
    return value if isinstance(value, Tensor) else value()


class Outputs:
    """What a model gave on n images. It holds no labels.

    Features and images may be given as functions, which run when an estimator first asks.
    """

    def __init__(self, logits: Tensor, features: Lazy = None, images: Lazy = None) -> None:
        self.logits = logits
        self._features = features
        self._images = cache(images) if callable(images) else images
        self._rows: range | None = None
        """Which of `_images` are its own. Only those are read, so a streamed set need not fit in memory."""

    def __len__(self) -> int:
        return len(self.logits)

    @cached_property
    def features(self) -> Tensor:
        """The input of the last layer, n x d."""
        return _resolve(self._features, "features")

    @cached_property
    def images(self) -> Tensor:
        """The pixels, uint8, n x channels x height x width."""
        images = _resolve(self._images, "images")
        return images[:].cpu() if self._rows is None else images[torch.tensor(self._rows, dtype=torch.int64)].cpu()

    @cached_property
    def log_probabilities(self) -> Tensor:
        """In float64, since a float32 softmax saturates at 1 and creates ties."""
        return self.logits.double().log_softmax(1)

    @cached_property
    def probabilities(self) -> Tensor:
        wide = self.logits.detach().to(torch.float64, memory_format=torch.contiguous_format, copy=True)
        return torch.softmax(wide, 1, out=wide)

    @cached_property
    def confidence(self) -> Tensor:
        return by_blocks(lambda block: block.softmax(1).amax(1), self.logits.detach())

    @cached_property
    def entropy(self) -> Tensor:
        """In nats."""
        return by_blocks(lambda block: -(block.softmax(1) * block.log_softmax(1)).sum(1), self.logits.detach())

    def rows(self, rows: slice) -> Outputs:
        """A copy of some rows, which its receiver may change without harm to anyone else."""
        part = Outputs(self.logits[rows].clone(), lambda: self.features[rows].clone(), self._images)
        part._rows = (range(len(self)) if self._rows is None else self._rows)[rows]
        return part

    @cached_property
    def log_odds(self) -> Tensor:
        """Of the confidence. It orders samples as the confidence does, with no ties where that rounds to 1."""
        return log_odds_of(self.logits, self.logits.argmax(1))

    def with_logits(self, logits: Tensor) -> Outputs:
        return Outputs(logits, lambda: self.features, lambda: self.images)


class Net(Protocol):
    """The model under test, for estimators that run or train it. Its modules take uint8 images."""

    @property
    def seed(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def has_training_data(self) -> bool:
        """Whether `training_data` can give labelled images."""

    def shared(self, key: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """What `make` gives, made once for all the models of a sweep. The key must name all that it depends on."""

    def training_outputs(self, count: int) -> Outputs:
        """The trained model's outputs on at most `count` training images, a random sample."""

    def run(self, images: Tensor) -> Outputs:
        """The trained model's outputs on any images."""

    def copy(self) -> nn.Module:
        """A private copy of the trained model, in eval mode."""

    def training_data(self, count: int) -> tuple[Tensor, Tensor]:
        """At most `count` training images, a random sample, and their labels."""

    def fine_tune(
        self, images: Tensor, labels: Tensor, *, steps: int, lr: float, batch_size: int, micro_batch: int | None = None
    ) -> nn.Module:
        """A new model trained from the *initial* weights: SGD, momentum 0.9, cosine schedule, no decay."""

    def fine_tune_on_training_data(self, **recipe: Any) -> nn.Module:
        """`fine_tune` on as many training images as its steps take. They need not fit in memory."""


class Source(Outputs):
    """Outputs on labelled source images that the model was not trained on."""

    def __init__(
        self,
        logits: Tensor,
        labels: Tensor,
        features: Lazy = None,
        images: Lazy = None,
        net: Net | None = None,
    ) -> None:
        super().__init__(logits, features, images)
        self.labels = labels
        self._net = net
        self._original: Source | None = None

    @property
    def net(self) -> Net:
        if self._net is None:
            raise ValueError("these outputs come without the net")
        return self._net

    @cached_property
    def correct(self) -> Tensor:
        return self.logits.argmax(1) == self.labels

    @property
    def accuracy(self) -> float:
        return self.correct.double().mean().item()

    @cached_property
    def temperature(self) -> float:
        """The T that calibrates logits / T, for the logits as they were given. All copies share one fit."""
        return self._original.temperature if self._original else fit_temperature(self.logits, self.labels)

    def copy(self) -> Source:
        own = self.rows(slice(None))
        copied = Source(own.logits, self.labels.clone(), lambda: own.features, lambda: own.images, self._net)
        copied._original = self
        return copied

    def with_logits(self, logits: Tensor) -> Source:
        return Source(logits, self.labels, lambda: self.features, lambda: self.images, self._net)


class Bounded(float):
    """An accuracy with a 90% interval, and the reason if that is too wide to act on. `predict` may return one."""

    low: float
    high: float
    doubt: str

    def __new__(cls, accuracy: float, low: float, high: float, doubt: str = "") -> Self:
        if not low <= accuracy <= high:
            raise ValueError(f"the interval from {low} to {high} does not hold the estimate {accuracy}")
        self = super().__new__(cls, accuracy)
        self.low, self.high, self.doubt = float(low), float(high), doubt
        return self


class Method(ABC):
    """What `Estimator` and `Score` share."""

    name: str
    needs: Sequence[str] = ("logits",)
    """Any of `NEEDS`. Declared features are computed before the method is timed."""
    reduced: str = ""
    """How this instance falls short of the method's published budget, if it does."""
    extra: str = ""
    """The outside weights or the extra training that it uses, for the leaderboard's notes."""
    citation: str = ""
    """A BibTeX entry for its paper. The tables cite it by its key."""
    developed_on_test: bool = False
    """Whether its author saw results on the benchmark's test sources. The tables then mark its row."""
    assumes_class_balance: bool = False
    """If so, its estimate comes with a doubt when the shares of the predicted classes move."""
    allows_for_class_balance: bool = False
    """Whether its own interval widens when the class balance is in question. It then gets no doubt for that."""

    def prepare(self) -> None:  # noqa: B027 - optional
        """Fetch what it needs. This runs when a sweep is planned, since jobs have no network."""

    def fit(self, source: Source) -> None:  # noqa: B027 - optional
        """Learn from the labelled source, once per model."""


class Estimator(Method):
    """Gives an accuracy directly."""

    @abstractmethod
    def predict(self, target: Outputs) -> float:
        """The estimated accuracy on the whole target. It is clipped to [0, 1], and is an error if far outside."""


class Score(Method):
    """Gives numbers that the shared meta-set regression turns into an accuracy."""

    columns: Sequence[str] = ()
    """Names of the numbers, for figures."""
    meta_sets: int | None = None
    """A costly score may use only the first so many meta-sets."""

    @abstractmethod
    def score(self, subset: Outputs) -> Sequence[float]:
        """The same count of numbers for every subset."""


class SweepEstimator(ABC):
    """Compares the models of a sweep with one another, so it runs in the reducer."""

    name: str
    needs: Sequence[str] = ("sweep",)
    reduced: str = ""

    @abstractmethod
    def predict_all(self, source: Tensor, labels: Tensor, target: Tensor, recipes: Sequence[int]) -> Tensor:
        """An accuracy for each model, or NaN for one that it cannot judge.

        `source` and `target` are predicted classes, models x images. Models of one recipe differ only in seed.
        """
