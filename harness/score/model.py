"""A model as estimators meet it: its outputs on each set, and the `Net` protocol."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oodcast.datasets import Images
from oodcast.datasets.imageset import rows_of
from oodcast.estimators import Outputs
from oodcast.estimators.base import NEEDS
from oodcast.harness.code import digest
from oodcast.harness.errors import Unavailable
from oodcast.harness.runtime.context import DEVICE_BYTES, Sets
from oodcast.harness.runtime.devices import upload
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.plan import SetInfo
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.store.cache import Cache
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier


class Known(NamedTuple):
    """The outputs on a set that were stored."""

    logits: Tensor | None = None
    features: Tensor | None = None

    @classmethod
    def of(cls, logits: NDArray[Any] | None, features: NDArray[Any] | None) -> Known:
        return cls(*(None if each is None else torch.from_numpy(each) for each in (logits, features)))


@dataclass(frozen=True, kw_only=True)
class ModelUnderTest:
    sets: Sets
    ranks: Ranks
    supplies: frozenset[str]
    """Those of the estimators' `NEEDS` that it can meet."""
    load: Callable[[], Classifier] | None = None
    load_initial: Callable[[], Classifier] | None = None
    """The model as it was before training."""
    frozen_backbone: bool = False
    fast_gpu: bool = False
    train: SetInfo | None = None
    given: dict[str, Outputs] = field(default_factory=dict)
    """Outputs that were computed elsewhere, by the fingerprint of their set."""
    training_key: str = ""
    """A hash of the model and its training set. With it, the outputs on that set are cached."""
    mask: list[int] | None = None
    """With it, the model knows these classes alone, numbered from 0."""
    seed: int = 0
    cache: Cache = field(default_factory=Cache)

    def lacks(self, needs: Iterable[str]) -> str:
        missing = [NEEDS[need] for need in dict.fromkeys(needs) if need not in self.supplies]
        return f"it needs {' and '.join(missing)}" if missing else ""

    def outputs(self, info: SetInfo, known: Known, *, features: bool) -> Outputs:
        """All ranks must call this together."""
        if info.fingerprint in self.given:
            return self.given[info.fingerprint]
        return self.outputs_on(partial(self.sets.images, info), known, features, self.ranks)

    def outputs_on(self, images: Callable[[], Images], known: Known, features: bool, ranks: Ranks) -> Outputs:
        """Run the model only if the logits, or features that are wanted, are not known.

        Features that nobody declared are still there for the asking, by a pass on the asking rank alone.
        """
        images = cache(images)
        if known.logits is None or (features and known.features is None):
            found, fresh = forward(self.trained(), images(), ranks, features=True)
            return Outputs(fresh if known.logits is None else known.logits, found if found.shape[1] else None, images)
        if known.features is not None:
            return Outputs(known.logits, known.features, images)
        return Outputs(known.logits, lambda: forward(self.trained(), images(), ranks.alone(), features=True)[0], images)

    def trained(self) -> Classifier:
        if self.load is None:
            raise Unavailable(f"it needs {NEEDS['net']}")
        return self.load().restricted(self.mask)

    @property
    def device(self) -> torch.device:
        return self.ranks.device

    @property
    def has_training_data(self) -> bool:
        return self.train is not None and self.train.labelled

    def shared(self, key: str, make: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return self.cache.get(f"shared-{digest(key)}", make)

    def run(self, images: Images) -> Outputs:
        return self.outputs_on(lambda: images, Known(), True, self.ranks.alone())

    def copy(self) -> nn.Module:
        return self.trained().private_copy().eval()

    def training_data(self, count: int) -> tuple[Tensor, Tensor]:
        images, labels = self._labelled(count)
        return images[:].cpu(), labels

    def _labelled(self, count: int) -> tuple[Images, Tensor]:
        if not self.has_training_data:
            raise ValueError(f"it needs {NEEDS['training_data']}, as labelled images")
        return self._training(count)

    def training_outputs(self, count: int) -> Outputs:
        if self.train and self.train.fingerprint in self.given:
            return self.given[self.train.fingerprint].rows(slice(count))
        images = self._training(count)[0]
        if not self.training_key:
            return self.run(images)

        def make() -> dict[str, Tensor]:
            features, logits = forward(self.trained(), images, self.ranks.alone(), features=True)
            return {"features": features, "logits": logits}

        found = self.shared(f"{self.training_key} {count}", make)
        return Outputs(found["logits"], found["features"] if found["features"].shape[1] else None, lambda: images).rows(
            slice(None)
        )

    def _training(self, count: int) -> tuple[Images, Tensor]:
        """The first images of the training set, whose rows are in a random order."""
        if self.train is None:
            raise ValueError(f"it needs {NEEDS['training_data']}")
        images, labels = self.sets.images(self.train), self.sets.labels(self.train)
        classes = torch.tensor(self.mask or range(int(labels.max()) + 1))
        rows = torch.isin(labels, classes).nonzero()[:count, 0]
        return rows_of(images, rows), torch.searchsorted(classes, labels[rows])

    def fine_tune_on_training_data(self, **recipe: Any) -> nn.Module:
        return self.fine_tune(*self._labelled(recipe["steps"] * recipe["batch_size"]), **recipe)

    def fine_tune(
        self, images: Images, labels: Tensor, *, steps: int, lr: float, batch_size: int, micro_batch: int | None = None
    ) -> nn.Module:
        if self.load_initial is None:
            raise ValueError(f"it needs {NEEDS['initial_weights']}")
        recipe = TrainConfig(
            steps=steps,
            lr=lr,
            batch_size=batch_size,
            micro_batch=micro_batch,
            momentum=0.9,
            weight_decay=0,
            freeze_backbone=self.frozen_backbone,
        )
        labels = torch.tensor(self.mask)[labels] if self.mask else labels
        model, ranks = self.load_initial().private_copy(), self.ranks.alone()
        if isinstance(images, Tensor) and images.nbytes <= DEVICE_BYTES:
            images = upload(images, ranks.device)
        trainer = Trainer(model, images, labels, recipe, self.seed, ranks, fast_gpu=self.fast_gpu)
        with torch.enable_grad():
            while not trainer.finished:
                trainer.advance()
        return trainer.release().restricted(self.mask).eval()
