"""Every hash under which work is stored. They follow from settings, data and the version numbers here.

Raise a version when the same input starts to give another result. tests/sweeps/test_pinned.py fails if that is
forgotten. A setting at its default is left out of a hash, so a new setting changes no id, and a changed default
needs a new version. Each built-in estimator has its own number, in `oodcast.estimators.registry`.
"""

from dataclasses import replace
from functools import cache
from typing import Any

from oodcast.harness.code import digest
from oodcast.harness.spec.plan import ClassSubset, EstimatorInfo, Plan, SetInfo, Setup, Suite
from oodcast.harness.spec.settings import MetaConfig, TrainConfig

TRAINING_VERSION = 1
"""The nets, the augmentation and the trainer."""
META_VERSION = 1
"""The images of the meta-sets."""
SCORING_VERSION = 1
"""What all estimators share: their inputs and seeds, temperature scaling and the regression."""


def _canonical(value: Any) -> Any:
    """0 and 0.0 are one setting."""
    if isinstance(value, dict):
        return {str(key): _canonical(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return dict(vars(kind()))


def _changed(settings: Any) -> dict[str, Any]:
    defaults = _defaults(type(settings))  # type: ignore[arg-type]
    return {key: _canonical(value) for key, value in vars(settings).items() if value != defaults[key]}


def setup_key(setup: Setup, train: SetInfo) -> str:
    """All that a trial's id takes from its model and data."""
    model = replace(setup.model, name=setup.code, checkpoint=setup.checkpoint_digest or None)
    changes = _changed(model) | ({"adapted": True} if setup.adapted else {})
    return digest(changes, _canonical([setup.mean, setup.std]), train.fingerprint)


def trial_key(setup: str, recipe: TrainConfig, seed: int, parent: str, version: int = TRAINING_VERSION) -> str:
    return digest(version, setup, _changed(recipe), seed, parent)


def search_key(plan: Plan, version: int = TRAINING_VERSION) -> str:
    swept = sorted(plan.trials[0].settings)
    return digest(version, _changed(plan.config.search.asha), _changed(plan.config.train), swept)


def meta_key(
    meta: MetaConfig, validation: SetInfo | None, photos: SetInfo | None = None, version: int = META_VERSION
) -> str:
    settings = _changed(replace(meta, photos=photos.fingerprint if photos else None))
    return digest("meta", version, settings, validation and validation.fingerprint)


def estimator_key(names: list[str], code: int | str, options: dict[str, Any], version: int = SCORING_VERSION) -> str:
    """`names` are the estimator's and its variants'. `code` is its version number, or else a hash of its code."""
    return digest(version, names, code, _canonical(options))


def fit_key(estimator: EstimatorInfo, subset: ClassSubset) -> str:
    """A hash of all that the estimator learns from."""
    source = subset.validation.fingerprint if subset.validation else None
    return digest(estimator.version, source, subset.meta_fingerprint if estimator.regressed else None)


def estimate_key(estimator: EstimatorInfo, subset: ClassSubset, target: SetInfo) -> str:
    return digest(fit_key(estimator, subset), target.fingerprint)


def request_key(suite: Suite, estimators: list[EstimatorInfo]) -> str:
    """A hash of the evaluations, and of the estimates of the rows that `oodcast score` did not add."""
    estimates = [
        estimate_key(estimator, suite.class_subsets[target.class_subset], target)
        for estimator in estimators
        for target in suite.targets
        if estimator.covers(target) and suite.can_estimate(target) and not estimator.added
    ]
    return digest(sorted(info.fingerprint for info in suite.evaluated), sorted(estimates))


def with_requests(plan: Plan) -> Plan:
    return replace(plan, requests=[plan.inherited.stored(request_key(each, plan.estimators)) for each in plan.suites])
