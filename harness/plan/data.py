"""From the `data` settings to checked sets of images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from oodcast.datasets import ImageSet, catalog
from oodcast.harness.code import digest, package_version
from oodcast.harness.errors import BadInput, blame
from oodcast.harness.plan.model import SetInfo, Suite
from oodcast.harness.plan.schema import DataConfig, MetaConfig

MAX_VALIDATION = 10_000


class SuiteLoader:
    """Reads each set once, however many suites use it."""

    def __init__(self, meta: MetaConfig) -> None:
        self.meta = meta
        self.sets: dict[str, ImageSet] = {}
        """By fingerprint."""
        self.warnings: list[str] = []
        self._read: dict[tuple[object, ...], ImageSet] = {}

    def load(self, data: DataConfig) -> Suite:
        with blame("data.source"):
            source = self._read_set(data.source, data)
        if data.per_class:
            source = source.per_class(data.per_class, data.seed)
        train, validation = source.split(min(data.validation, MAX_VALIDATION / len(source)), data.seed)
        validation = replace(validation, name="validation")
        targets = self._targets(data, source.classes)
        names = [target.name for target in targets]
        if twice := [name for name in names if names.count(name) > 1]:
            raise BadInput(f"data.targets: two targets are named {twice[0]!r}")
        for other in (validation, *targets):
            if shared := np.isin(other.digests, train.digests).sum():
                self.warnings.append(f"{shared:,} of the {len(other):,} images of {other.name} are also trained on")
        held = self._keep(validation) if len(validation) else None
        return Suite(
            train=self._keep(train),
            validation=held,
            targets=[self._keep(target) for target in targets],
            classes=list(source.classes),
            size=data.size,
            channels=data.channels,
            meta_fingerprint=digest(vars(self.meta), held and held.fingerprint, package_version("datasets/meta.py")),
        )

    def _targets(self, data: DataConfig, classes: tuple[str, ...]) -> list[ImageSet]:
        with blame("data.targets"):
            targets = [self._read_set(reference, data).with_classes(classes) for reference in data.targets]
        if not data.corruptions:
            return targets
        if data.corrupt is None:
            raise BadInput("data.corruptions needs data.corrupt, the held-out set to corrupt")
        if not data.severities or not set(data.severities) <= {1, 2, 3, 4, 5}:
            raise BadInput(f"data.severities must be a list of numbers from 1 to 5, not {data.severities}")
        from oodcast.datasets.corruptions import corrupt  # torchvision is slow to import

        with blame("data.corrupt"):
            clean = self._read_set(data.corrupt, data).with_classes(classes)
        with blame("data.corruptions"):
            return targets + [corrupt(clean, kind, level) for kind in data.corruptions for level in data.severities]

    def _read_set(self, reference: str, data: DataConfig) -> ImageSet:
        key = (reference, data.root, data.size, data.channels)
        if key not in self._read:
            images = catalog.load(reference, Path(data.root) if data.root else None)
            self._read[key] = images.resized(data.size, data.channels).shuffled()
        return self._read[key]

    def _keep(self, images: ImageSet) -> SetInfo:
        self.sets[images.fingerprint] = images
        return SetInfo(
            name=images.name,
            fingerprint=images.fingerprint,
            images=len(images),
            synthetic=images.synthetic,
            partial=images.partial,
        )
