"""The batches of a training, a chunk of steps at a time.

Order and augmentation follow from the seed and the step, so a resumed or sharded run meets the same batches.
An epoch leaves out the images that do not fill a batch, different ones each time.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from oodcast.datasets import Images
from oodcast.datasets.augment import BOX_DRAWS, DRAWS, augment, random_box, resized_crop
from oodcast.datasets.colour import COLOUR_DRAWS, recoloured
from oodcast.datasets.mixing import mix
from oodcast.datasets.stream import Stream
from oodcast.harness.runtime.devices import ConstantsUploaded, upload
from oodcast.harness.runtime.nets import seed_torch
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.models import Classifier

CHUNK_VALUES = 2**20
CHUNK_STEPS = 32


class Batch(NamedTuple):
    inputs: Tensor
    labels: Tensor
    partners: Tensor | None = None
    """After mixing, the labels of the images that were mixed in."""
    kept: Tensor | None = None
    """The weight of an image's own label."""

    def rows(self, rows: slice) -> Batch:
        partners = None if self.partners is None else self.partners[rows]
        return Batch(self.inputs[rows], self.labels[rows], partners, self.kept)


class Batches:
    def __init__(self, images: Images, labels: Tensor, recipe: TrainConfig, seed: int, ranks: Ranks) -> None:
        self.images, self.labels, self.recipe, self.seed, self.ranks = images, labels, recipe, seed, ranks
        self.size = min(recipe.batch_size, len(labels))
        self.epoch_steps = len(labels) // self.size
        self.cycle_steps = recipe.cycle_steps(len(labels))
        self.chunk_steps = min(CHUNK_STEPS, max(1, CHUNK_VALUES // (self.size * math.prod(images.shape[1:]))))
        self._order = (-1, torch.empty(0))
        self._ahead: dict[int, Iterator[Tensor]] = {}
        self._crops_originals = bool(recipe.crop_original and recipe.crop_area and isinstance(images, Stream))
        self._mine = slice(ranks.rank, None, ranks.size)
        self._mixes = bool(recipe.mixup or recipe.cutmix)
        # An image's partner may belong to another rank, so each rank then prepares the whole batch.
        self._prepared = slice(None) if self._mixes else self._mine

    def chunk(self, step: int, model: Classifier) -> list[Batch]:
        """This rank's share of the steps from `step` on. No chunk crosses an epoch or a cycle."""
        recipe, device, rng = self.recipe, self.ranks.device, np.random.default_rng([self.seed, 1, step])
        rows = self._rows(step)
        images, labels = upload(self._images(step), device), upload(self.labels[rows.flatten()], device)

        def draws(count: int = DRAWS) -> Tensor:
            everyones = torch.from_numpy(rng.random((len(rows), self.size, count), dtype=np.float32))
            return everyones[:, self._prepared].flatten(0, 1)

        images = augment(images, upload(draws(), device), shift=recipe.shift, hflip=recipe.hflip, vflip=recipe.vflip)
        # Dropout draws from torch's own generator. Seeding it for each chunk leaves it no state to save.
        seed_torch(int(rng.integers(2**62)) + self.ranks.rank)
        if recipe.crop_area and not self._crops_originals:
            images = resized_crop(images, upload(draws(), device), recipe.crop_area)
        if recipe.colour_jitter or recipe.grey_chance:
            chances = upload(draws(COLOUR_DRAWS), device)
            images = recoloured(images.float(), chances, jitter=recipe.colour_jitter, grey_chance=recipe.grey_chance)
        if recipe.randaugment_ops:
            from oodcast.datasets.randaugment import rand_augment  # torchvision is slow to import.

            choices = draws(recipe.randaugment_ops)
            with ConstantsUploaded():
                images = rand_augment(images.round().byte(), choices, recipe.randaugment_magnitude)
        batches = list(map(Batch, model.normalise(images).chunk(len(rows)), labels.chunk(len(rows)), strict=True))
        return [self._mixed(batch, rng) for batch in batches] if self._mixes else batches

    def _images(self, step: int) -> Tensor:
        """Of the chunk that starts at `step`. Files are decoded a chunk ahead."""
        rows = self._rows(step)
        if isinstance(self.images, Tensor):
            return self.images[upload(rows.flatten(), self.images.device)]
        decoded = self._ahead.pop(step, None) or self._start_decoding(self.images, step)
        self._ahead = {step + len(rows): self._start_decoding(self.images, step + len(rows))}
        return torch.stack(list(decoded))

    def _start_decoding(self, files: Stream, step: int) -> Iterator[Tensor]:
        rows, boxes = self._rows(step), []
        if self._crops_originals:
            draws = np.random.default_rng([self.seed, 2, step]).random((len(rows), self.size, BOX_DRAWS))
            own = draws[:, self._prepared].reshape(-1, BOX_DRAWS).tolist()
            boxes = [partial(random_box, draws=each, least_area=self.recipe.crop_area or 1) for each in own]
        return files.take(rows.flatten()).start(boxes)

    def _mixed(self, batch: Batch, rng: np.random.Generator) -> Batch:
        recipe, mine = self.recipe, self._mine
        inputs, kept = mix(
            batch.inputs, rng, mixup=recipe.mixup, cutmix=recipe.cutmix, mixup_chance=recipe.mixup_chance
        )
        return Batch(inputs[mine], batch.labels[mine], batch.labels.roll(1)[mine], inputs.new_full((), kept))

    def _rows(self, step: int) -> Tensor:
        """The images to prepare for the chunk that starts at `step`, a row for each step."""
        epoch, first = divmod(step, self.epoch_steps)
        steps = min(self.chunk_steps, self.epoch_steps - first, self.cycle_steps - step % self.cycle_steps)
        if self._order[0] != epoch:
            order = np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.labels))
            self._order = (epoch, torch.from_numpy(order))
        rows = self._order[1][first * self.size : (first + steps) * self.size]
        return rows.view(steps, self.size)[:, self._prepared]
