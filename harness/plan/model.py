"""The plan: all that a sweep asks for, as plain data that loads without torch or Hydra."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from oodcast.harness.code import digest
from oodcast.harness.plan.schema import AshaConfig, MetaConfig, ModelConfig, StoreConfig, TrainConfig


@dataclass(frozen=True, kw_only=True)
class SetInfo:
    name: str
    fingerprint: str
    images: int
    synthetic: bool
    partial: bool


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A source with its targets."""

    train: SetInfo
    validation: SetInfo | None
    targets: list[SetInfo]
    classes: list[str]
    size: int
    channels: int
    meta_fingerprint: str

    @property
    def evaluated(self) -> list[SetInfo]:
        return [self.validation, *self.targets] if self.validation else self.targets


@dataclass(frozen=True, kw_only=True)
class EstimatorInfo:
    name: str
    reference: str
    """A built-in name or `FILE.py:CLASS`."""
    options: dict[str, Any]
    version: str
    regressed: bool
    needs: list[str]
    columns: list[str]
    reduced: str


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
    suite: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Trial:
    id: str
    setup: int
    seed: int
    settings: dict[str, Any]
    """The swept settings, by dotted key."""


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

    def subset_size(self, suite: Suite, target: SetInfo | None = None) -> int:
        """The size of the meta-sets, or of the subsets on which `target` is compared with them."""
        return min([self.meta.size, *(info.images for info in (suite.validation, target) if info)])

    def meta_logits_bytes(self, suite: Suite) -> int:
        """What a trial keeps of its meta-set logits: all of them, or nothing if they are over the cap."""
        size = 4 * self.meta.sets * self.subset_size(suite) * len(suite.classes)
        wanted = any(estimator.regressed for estimator in self.estimators)
        return size if wanted and size <= self.store.meta_logits_mb * 1e6 else 0

    def with_estimators(self, estimators: list[EstimatorInfo], scoring_version: str) -> "Plan":
        requests = [
            digest(
                scoring_version,
                sorted(info.fingerprint for info in suite.evaluated),
                sorted(estimate_key(estimator, suite, t) for estimator in estimators for t in suite.targets),
            )
            for suite in self.suites
        ]
        return replace(self, estimators=estimators, requests=requests)

    def to_json(self) -> dict[str, Any]:
        trials = [{"id": t.id, "setup": t.setup, "seed": t.seed, "settings": t.settings} for t in self.trials]
        return asdict(replace(self, trials=[])) | {"trials": trials}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Plan":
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
        "validation": data["validation"] and SetInfo(**data["validation"]),
        "targets": [SetInfo(**target) for target in data["targets"]],
    }
    return Suite(**data | sets)


def recipe_of(train: dict[str, Any], settings: dict[str, Any], setup: Setup) -> dict[str, Any]:
    recipe = train | {key[6:]: value for key, value in settings.items() if key.startswith("train.")}
    return recipe | {"momentum": setup.momentum if recipe["momentum"] is None else recipe["momentum"]}


def fit_key(estimator: EstimatorInfo, suite: Suite) -> str:
    """A hash of all that the estimator learns from."""
    source = suite.validation.fingerprint if suite.validation else None
    return digest(estimator.version, source, suite.meta_fingerprint if estimator.regressed else None)


def estimate_key(estimator: EstimatorInfo, suite: Suite, target: SetInfo) -> str:
    return digest(fit_key(estimator, suite), target.fingerprint)
