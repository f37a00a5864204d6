"""Making the plan. All that can be wrong with a sweep should show here, before anything is written."""

import copy
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from omegaconf import DictConfig

from oodcast.datasets import ImageSet
from oodcast.harness.code import digest, package_version
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.compose import checked
from oodcast.harness.plan.data import SuiteLoader
from oodcast.harness.plan.estimators import describe_estimators, scoring_version
from oodcast.harness.plan.model import Plan, Setup, Suite, Trial, recipe_of
from oodcast.harness.plan.paths import absolute
from oodcast.harness.plan.schema import DataConfig, ModelConfig
from oodcast.harness.plan.search import search_points
from oodcast.harness.plan.setups import describe_setup, setup_version

TRAINING_CODE = ("models/*.py", "datasets/augment.py", "harness/train/nets.py", "harness/train/trainer.py")


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    sets: dict[str, ImageSet]
    """By fingerprint."""
    warnings: list[str]


def make_plan(
    name: str, composed: DictConfig, *, download: bool = True, seeds: Sequence[int] | None = None
) -> Prepared:
    sweep = checked(composed)
    sweep.data.root = sweep.data.root and absolute(sweep.data.root)
    sweep.store.cache = sweep.store.cache and absolute(sweep.store.cache)
    config = asdict(sweep)
    points = search_points(composed, sweep.search)
    estimators = describe_estimators(sweep.estimators, config)
    setups = _Setups(config, SuiteLoader(sweep.meta), download)
    code = package_version(*TRAINING_CODE)
    trials: dict[str, Trial] = {}
    # Seed by seed, so that an unfinished sweep already covers its whole grid.
    for seed in seeds or range(sweep.search.seeds):
        for point in points:
            index, version = setups.of(point)
            recipe = recipe_of(config["train"], point, setups.described[index])
            trial = Trial(id=digest(code, version, recipe, seed), setup=index, seed=seed, settings=point)
            if setups.described[trials.setdefault(trial.id, trial).setup] != setups.described[index]:
                raise BadInput(f"search: {point} and {trials[trial.id].settings} would train the same net")
    plan = Plan(
        name=name,
        config=config,
        suites=setups.suites,
        setups=setups.described,
        estimators=[],
        trials=list(trials.values()),
        requests=[],
        search=digest(vars(sweep.search.asha), config["train"], sorted(points[0])) if sweep.search.asha.metric else "",
    )
    plan = plan.with_estimators(estimators, scoring_version())
    check_plan(plan)
    return Prepared(plan, setups.loader.sets, list(dict.fromkeys(setups.loader.warnings)))


class _Setups:
    """The distinct suites and set-ups among the points, each loaded and checked once."""

    def __init__(self, config: dict[str, Any], loader: SuiteLoader, download: bool) -> None:
        self.config, self.loader, self.download = config, loader, download
        self.suites: list[Suite] = []
        self.described: list[Setup] = []
        self._suites: dict[str, int] = {}
        self._known: dict[str, tuple[int, str]] = {}

    def of(self, point: dict[str, Any]) -> tuple[int, str]:
        """The position and the version of the point's set-up."""
        key = json.dumps([item for item in point.items() if not item[0].startswith("train.")])
        if key not in self._known:
            self._known[key] = self._add(point)
        return self._known[key]

    def _add(self, point: dict[str, Any]) -> tuple[int, str]:
        data = DataConfig(**swept(self.config, "data", point))
        index = self._suites.setdefault(repr(data), len(self.suites))
        if index == len(self.suites):
            self.suites.append(self.loader.load(data))
        suite = self.suites[index]
        model = ModelConfig(**swept(self.config, "model", point))
        train = self.loader.sets[suite.train.fingerprint]
        setup = describe_setup(model, data, suite, index, train, download=self.download)
        # A net of another width is another model: its trials must not share a correlation with this one's.
        variant = [f"{key.split('.')[-1]}={value}" for key, value in point.items() if _names_a_variant(key)]
        self.described.append(replace(setup, label=" ".join([setup.label, *variant])))
        return len(self.described) - 1, setup_version(setup, suite)


def _names_a_variant(key: str) -> bool:
    return key.startswith("model.") and key != "model.name"


def swept(config: dict[str, Any], section: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A section of the configuration, with a point's settings in place."""
    result: dict[str, Any] = copy.deepcopy(config[section])
    for key, value in settings.items():
        first, *path, last = key.split(".")
        if first == section:
            branch = result
            for name in path:
                branch = branch.setdefault(name, {})
            branch[last] = value
    return result


def check_plan(plan: Plan) -> None:
    """Settings that are each sound, but not together."""
    cluster = plan.cluster
    if cluster["kind"] == "local" and cluster["nodes"] > 1:
        raise BadInput("cluster.nodes: more than one node needs cluster=slurm")
    ranks = cluster["nodes"] * plan.tasks_per_node
    for suite in plan.suites:
        if suite.validation is None and plan.estimators and suite.targets:
            raise BadInput("estimators need a validation set: raise data.validation, or set estimators=[]")
        if suite.validation is None and plan.asha.metric == "validation_accuracy":
            raise BadInput("search.asha.metric=validation_accuracy needs a validation set: raise data.validation")
    for trial in plan.trials:
        recipe, suite = plan.recipe(trial), plan.suite(trial)
        if min(recipe.batch_size, suite.train.images) < ranks:
            raise BadInput(f"train.batch_size is the global batch, and must give each of the {ranks} ranks an image")
        if recipe.shift >= suite.size:
            raise BadInput(f"train.shift must be less than data.size ({suite.size}), not {recipe.shift}")
