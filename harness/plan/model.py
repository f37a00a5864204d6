"""The plan: all that a sweep asks for, as plain data that loads without torch or Hydra."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from oodcast.harness.code import digest
from oodcast.harness.plan.schema import AshaConfig, MetaConfig, ModelConfig, StoreConfig, TrainConfig

VARIANT = "search.variant"
"""The key under which a trial's settings name its variant."""


@dataclass(frozen=True, kw_only=True)
class SetInfo:
    name: str
    fingerprint: str
    images: int
    labelled: bool
    synthetic: bool
    partial: bool
    view: int
    """For a target, a position in its suite's views."""


@dataclass(frozen=True, kw_only=True)
class View:
    """The source as estimators meet it. For a target that declares its classes, it has those classes alone."""

    validation: SetInfo | None
    mask: list[int] | None
    meta_fingerprint: str


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A source with its targets."""

    train: SetInfo
    views: list[View]
    """The first has all classes."""
    targets: list[SetInfo]
    classes: list[str]
    size: int
    channels: int
    crop: float | None
    interpolation: str

    @property
    def validation(self) -> SetInfo | None:
        return self.views[0].validation

    @property
    def evaluated(self) -> list[SetInfo]:
        return [view.validation for view in self.views if view.validation] + self.targets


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
    added: bool = False
    """Whether `oodcast score` added it."""
    runnable: bool = True
    """False when its code has since changed or gone, so that jobs leave it alone and its stored results stand."""

    @property
    def regressed(self) -> bool:
        return self.kind == "score"

    def covers(self, target: SetInfo) -> bool:
        """Whether a trial's job makes this estimate."""
        return self.kind != "sweep" and (self.targets is None or target.name in self.targets)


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


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    id: str
    setup: int
    seed: int
    settings: dict[str, Any]
    """The swept settings, by dotted key."""
    parent: str = ""
    """For a final net, the trial that the search picked."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    name: str
    config: dict[str, Any]
    suites: list[Suite]
    setups: list[Setup]
    estimators: list[EstimatorInfo]
    trials: list[Trial]
    requests: list[str]
    """For each suite, a hash of all the evaluations and estimates that a trial on it must have."""
    search: str
    """A hash of what an ASHA search compares. Empty without ASHA."""

    @property
    def meta(self) -> MetaConfig:
        return MetaConfig(**self.config["meta"])

    @property
    def store(self) -> StoreConfig:
        return StoreConfig(**self.config["store"])

    @property
    def asha(self) -> AshaConfig:
        return AshaConfig(**self.config["search"]["asha"])

    @property
    def final(self) -> bool:
        return bool(self.config["search"].get("final"))

    @property
    def cluster(self) -> dict[str, Any]:
        return dict(self.config["cluster"])

    @property
    def tasks_per_node(self) -> int:
        """Ranks on each node: one for each GPU unless it is set."""
        return int(self.cluster["tasks_per_node"] or self.cluster["gpus_per_node"] or 1)

    def suite(self, trial: Trial) -> Suite:
        return self.suites[self.setups[trial.setup].suite]

    def request(self, trial: Trial) -> str:
        return self.requests[self.setups[trial.setup].suite]

    def recipe(self, trial: Trial) -> TrainConfig:
        return TrainConfig(**recipe_of(self.config["train"], trial.settings, self.setups[trial.setup]))

    def subset_size(self, view: View, target: SetInfo | None = None) -> int:
        """The size of the meta-sets, or of the subsets on which `target` is compared with them."""
        return min([self.meta.size, *(info.images for info in (view.validation, target) if info)])

    def meta_logits_bytes(self, suite: Suite, view: View) -> int:
        """What a trial keeps of its meta-set logits: all of them, or nothing if they are over the cap."""
        size = 4 * self.meta.sets * self.subset_size(view) * len(view.mask or suite.classes)
        wanted = any(estimator.regressed for estimator in self.estimators)
        return size if wanted and size <= self.store.meta_logits_mb * 1e6 else 0

    def with_estimators(self, estimators: list[EstimatorInfo], scoring_version: str) -> Plan:
        requests = [
            digest(
                scoring_version,
                sorted(info.fingerprint for info in suite.evaluated),
                sorted(
                    estimate_key(estimator, suite, t)
                    for estimator in estimators
                    for t in suite.targets
                    if estimator.covers(t)
                ),
            )
            for suite in self.suites
        ]
        return replace(self, estimators=estimators, requests=requests)

    def to_json(self) -> dict[str, Any]:
        trials = [{name: getattr(trial, name) for name in Trial.__slots__} for trial in self.trials]
        return asdict(replace(self, trials=[])) | {"trials": trials}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Plan:
        parts: dict[str, Any] = {
            "suites": [_suite_from_json(suite) for suite in data["suites"]],
            "setups": [Setup(**setup | {"model": ModelConfig(**setup["model"])}) for setup in data["setups"]],
            "estimators": [EstimatorInfo(**estimator) for estimator in data["estimators"]],
            "trials": [Trial(**trial) for trial in data["trials"]],
        }
        return cls(**data | parts)


def _suite_from_json(data: dict[str, Any]) -> Suite:
    sets: dict[str, Any] = {
        "train": SetInfo(**data["train"]),
        "views": [
            View(**view | {"validation": view["validation"] and SetInfo(**view["validation"])})
            for view in data["views"]
        ],
        "targets": [SetInfo(**target) for target in data["targets"]],
    }
    return Suite(**data | sets)


def recipe_of(train: dict[str, Any], settings: dict[str, Any], setup: Setup) -> dict[str, Any]:
    recipe = train | {key[6:]: value for key, value in settings.items() if key.startswith("train.")}
    return recipe | {"momentum": setup.momentum if recipe["momentum"] is None else recipe["momentum"]}


def fit_key(estimator: EstimatorInfo, view: View) -> str:
    """A hash of all that the estimator learns from."""
    source = view.validation.fingerprint if view.validation else None
    return digest(estimator.version, source, view.meta_fingerprint if estimator.regressed else None)


def estimate_key(estimator: EstimatorInfo, suite: Suite, target: SetInfo) -> str:
    return digest(fit_key(estimator, suite.views[target.view]), target.fingerprint)
