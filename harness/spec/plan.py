"""The plan: all that a sweep asks for. Where it runs belongs to each launch."""

from dataclasses import dataclass, field, replace
from typing import Any

from oodcast.harness.spec.model import ModelSpec, Preprocessing
from oodcast.harness.spec.settings import DataConfig, MetaConfig, ModelConfig, SweepConfig, TrainConfig

VARIANT = "search.variant"
"""The key under which a trial's settings name its variant."""
BUNDLED_PHOTOS = 2
"""How many photos the meta-sets of digits have without `meta.photos`."""
META_BYTES = 2**30
"""A job keeps meta-sets in memory up to this size in all."""


@dataclass(frozen=True, kw_only=True)
class SetInfo:
    name: str
    fingerprint: str
    images: int
    labelled: bool = True
    synthetic: bool = False
    partial: bool = False
    overlap: int = 0
    """How many of its images are also in the training set, or in the source if nothing is trained."""
    class_subset: int = 0
    """For a target, a position in its suite's `class_subsets`."""
    scenario: str = ""
    drawn_from: str = ""
    """The fingerprint of the target of which a scenario's set is a part."""
    rows: tuple[int, ...] = ()
    """Its rows in that target."""

    @property
    def plain_name(self) -> str:
        """Without its scenario."""
        return self.name.removesuffix(f" [{self.scenario}]")


@dataclass(frozen=True, kw_only=True)
class ClassSubset:
    """The source as estimators meet it. For a target that declares its classes, it has those classes alone."""

    validation: SetInfo | None
    mask: list[int] | None = None
    meta_fingerprint: str = ""
    photos: SetInfo | None = None
    """The backgrounds of its meta-sets, if `meta.photos` names any."""

    def meta_size(self, meta: MetaConfig, target: SetInfo | None = None) -> int:
        """The size of the meta-sets, or of the subsets on which `target` is compared with them."""
        return min([meta.size, *(info.images for info in (self.validation, target) if info)])


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A source with its targets."""

    train: SetInfo
    class_subsets: list[ClassSubset]
    """The first has all classes."""
    targets: list[SetInfo]
    classes: list[str]
    size: int
    channels: int
    crop: float | None
    interpolation: str
    crop_mode: str | None = None
    pixel_range: list[float] | None = None
    kind: str = ""
    """The kind of data. Each kind has the same weight in a leaderboard."""

    @property
    def validation(self) -> SetInfo | None:
        return self.class_subsets[0].validation

    @property
    def evaluated(self) -> list[SetInfo]:
        return [each.validation for each in self.class_subsets if each.validation] + self.targets

    @property
    def all_sets(self) -> list[SetInfo]:
        return [self.train, *self.evaluated, *(each.photos for each in self.class_subsets if each.photos)]

    def can_estimate(self, target: SetInfo) -> bool:
        """Estimators are fitted on a validation set."""
        return self.class_subsets[target.class_subset].validation is not None


@dataclass(frozen=True, kw_only=True)
class EstimatorInfo:
    name: str
    reference: str
    """A built-in name or `FILE.py:CLASS`."""
    options: dict[str, Any]
    version: str
    kind: str
    """`direct`, `score`, or `sweep` for one that compares the sweep's models in the reducer."""
    needs: list[str]
    columns: list[str]
    reduced: str
    family: str
    """The name without its swept parameters."""
    targets: list[str] | None = None
    """If it is limited to some."""
    extra: str = ""
    citation: str = ""
    developed_on_test: bool = False
    added: bool = False
    """Whether `oodcast score` added it. A trial is done without such a row."""
    runnable: bool = True
    """False when its code has since changed or gone, so that jobs leave it alone and its stored results stand."""

    @property
    def regressed(self) -> bool:
        return self.kind == "score"

    @property
    def costly(self) -> bool:
        """Whether it runs or trains the net on every subset. Several jobs may share such a score's work."""
        return self.regressed and "net" in self.needs

    def covers(self, target: SetInfo) -> bool:
        """Whether a trial's job makes this estimate."""
        return self.kind != "sweep" and (
            self.targets is None or not {target.name, target.plain_name}.isdisjoint(self.targets)
        )


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A model on a suite: what trials that differ only in recipe and seed share."""

    label: str
    model: ModelConfig
    momentum: float
    """The model's own, which holds unless `train.momentum` is set."""
    mean: list[float]
    std: list[float]
    parameters: int
    code: str
    """The name of a built-in model, or the version of a user's file."""
    checkpoint_digest: str
    suite: int
    preserving: bool = False
    """Whether the net has every ingredient of the variance-preserving form."""
    adapted: bool = False
    """Whether the net ends in a softmax or changes a timm net's `forward`. Format 1 misread such nets."""
    bracket: str = ""
    """Its name in ASHA's rungs: the label without the swept data settings, for which the fingerprint stands."""
    features: int = 0
    """How many inputs its last layer has."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    id: str
    setup: int
    seed: int
    settings: dict[str, Any]
    """The swept settings, by dotted key."""
    parent: str = ""
    """For a final net, the trial that the search picked."""


@dataclass(frozen=True)
class Share:
    """A job's part of a trial whose costly scores are spread over `count` jobs. The default is the whole trial."""

    count: int = 1
    index: int | None = None
    """None for the job before those, which trains and does the other estimators."""

    @property
    def is_whole(self) -> bool:
        return self.count == 1

    def takes(self, estimator: EstimatorInfo) -> bool:
        return self.is_whole or estimator.costly == (self.index is not None)

    def of(self, pieces: range, dealt: int = 0) -> range:
        """Its own of these pieces, which are dealt out in turn after `dealt` others."""
        return pieces if self.index is None else pieces[(self.index - dealt) % self.count :: self.count]


WHOLE = Share()


@dataclass(frozen=True, kw_only=True)
class Inherited:
    """What a run that began in format 1 keeps from it."""

    ids: dict[str, str] = field(default_factory=dict)
    """The hash under which a piece of work is stored, by the hash that it would get today."""
    training_sets: list[str] = field(default_factory=list)
    """Fingerprints. These sets keep the validation split that they were trained with."""

    def stored(self, key: str) -> str:
        return self.ids.get(key, key)


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    config: SweepConfig
    suites: list[Suite]
    setups: list[Setup]
    estimators: list[EstimatorInfo]
    trials: list[Trial]
    requests: list[str] = field(default_factory=list)
    """For each suite, a hash of all the evaluations and estimates that a trial on it must have."""
    search: str = ""
    """A hash of what an ASHA search compares. Empty without ASHA."""
    inherited: Inherited = field(default_factory=Inherited)
    warnings: list[str] = field(default_factory=list)

    def suite(self, trial: Trial) -> Suite:
        return self.suites[self.setups[trial.setup].suite]

    def request(self, trial: Trial) -> str:
        return self.requests[self.setups[trial.setup].suite]

    def recipe(self, trial: Trial) -> TrainConfig:
        return recipe_of(self.config.train, trial.settings, self.setups[trial.setup])

    def initial_model(self, trial: Trial) -> ModelSpec:
        """The trial's model as it is before training."""
        setup, suite = self.setups[trial.setup], self.suite(trial)
        preprocessing = Preprocessing(**geometry_of(suite), mean=setup.mean, std=setup.std)
        return ModelSpec(
            model=setup.model, input=preprocessing, classes=suite.classes, checkpoint_digest=setup.checkpoint_digest
        )

    def reduced(self, estimator: EstimatorInfo) -> str:
        """How the row falls short of its method's published budget, if it does."""
        meta, shortfalls = self.config.meta, [estimator.reduced]
        if estimator.regressed and meta.kind == "photos":
            given = [subset.photos for suite in self.suites for subset in suite.class_subsets if subset.validation]
            count = min((photos.images if photos else BUNDLED_PHOTOS for photos in given), default=meta.sets)
            if count < meta.sets:
                shortfalls.append(f"{count} background photo{'s' * (count > 1)} for {meta.sets} meta-sets")
        return ", ".join(filter(None, shortfalls))

    def meta_logits_bytes(self, suite: Suite, subset: ClassSubset) -> int:
        """What a trial keeps of its meta-set logits: all of them, or nothing if they are over the cap."""
        size = 4 * self.config.meta.sets * subset.meta_size(self.config.meta) * len(subset.mask or suite.classes)
        wanted = any(estimator.regressed for estimator in self.estimators)
        return size if wanted and size <= self.config.store.meta_logits_mb * 1e6 else 0

    def meta_images_bytes(self) -> dict[str, int]:
        """By fingerprint, the meta-sets that the cache keeps if they are made on a CPU.

        Those are the ones that trials share and memory cannot hold, as long as `store.meta_images_gb` has room.
        """
        kept, meta = dict[str, int](), self.config.meta
        for index, suite in enumerate(self.suites if any(each.regressed for each in self.estimators) else []):
            for subset in (each for each in suite.class_subsets if each.validation):
                size = meta.sets * subset.meta_size(meta) * suite.channels * suite.size**2
                fits = META_BYTES < size <= self.config.store.meta_images_gb * 1e9 - sum(kept.values())
                if fits and sum(self.setups[trial.setup].suite == index for trial in self.trials) > 1:
                    kept[subset.meta_fingerprint] = size
        return kept


def geometry_of(holder: Suite | Preprocessing | DataConfig) -> dict[str, Any]:
    """The settings that decide an image's pixels, which these three have under the same names."""
    names = ("size", "channels", "crop", "crop_mode", "interpolation", "pixel_range")
    return {name: getattr(holder, name) for name in names}


def recipe_of(train: TrainConfig, settings: dict[str, Any], setup: Setup) -> TrainConfig:
    changes = {key.removeprefix("train."): value for key, value in settings.items() if key.startswith("train.")}
    if changes.get("momentum", train.momentum) is None:
        changes["momentum"] = setup.momentum
    return replace(train, **changes)


def data_label(config: SweepConfig, settings: dict[str, Any]) -> str:
    """The end of a model's label. Trials with different training sets must not share a correlation."""
    keys = [key for key in config.search.axes if key.startswith("data.")]
    if not (config.data.targets or config.data.corruptions):
        keys = [key for key in keys if key != "data.holdout"]  # The held-out domain is the target, and names the row.
    return "".join(f" {key.removeprefix('data.')}={settings[key]}" for key in keys if key in settings)
