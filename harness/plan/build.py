"""Making the plan. All that can be wrong with a sweep should show here, before anything is written."""

import copy
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from omegaconf import DictConfig

from oodcast.estimators.registry import BUILT_IN
from oodcast.harness.code import digest, package_version
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.compose import checked
from oodcast.harness.plan.data import SuiteLoader
from oodcast.harness.plan.estimators import describe_estimators, options_key, scoring_version
from oodcast.harness.plan.model import Plan, Setup, Suite, Trial, recipe_of
from oodcast.harness.plan.paths import absolute, absolute_data
from oodcast.harness.plan.schema import DataConfig, ModelConfig
from oodcast.harness.plan.search import search_points
from oodcast.harness.plan.setups import describe_setup, setup_version
from oodcast.harness.store.run import Run

TRAINING_CODE = (
    "models/*.py",
    "datasets/augment.py",
    *(f"harness/train/{name}.py" for name in ("nets", "optimizer", "ranks", "trainer")),
)


def make_plan(
    name: str, composed: DictConfig, run: Run | None = None, *, download: bool = True, seeds: Sequence[int] = ()
) -> tuple[Plan, SuiteLoader]:
    """The plan, and the loader that holds its data. What `run` has cached is not decoded again."""
    sweep = checked(composed)
    sweep.store.cache = sweep.store.cache and absolute(sweep.store.cache)
    config = asdict(sweep) | {"data": absolute_data(asdict(sweep.data))}
    points = search_points(composed, sweep.search)
    estimators = describe_estimators(sweep.estimators, config)
    setups = _Setups(config, SuiteLoader(sweep.meta, run.cache(sweep.store) if run else None), download)
    if holdouts := [] if "data.holdout" in points[0] else setups.loader.holdouts(data_of(config, points[0])):
        points = [point | {"data.holdout": domain} for domain in holdouts for point in points]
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
        search=digest(code, vars(sweep.search.asha), config["train"], sorted(points[0]))
        if sweep.search.asha.metric
        else "",
    )
    plan = plan.with_estimators(estimators, scoring_version())
    check_plan(plan)
    return plan, setups.loader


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
        data = data_of(self.config, point)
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
    return key.startswith("model.") and key not in ("model.name", "model.checkpoint")


def data_of(config: dict[str, Any], settings: dict[str, Any]) -> DataConfig:
    return DataConfig(**absolute_data(swept(config, "data", settings)))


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
    if unused := plan.config["options"].keys() - {
        *BUILT_IN,
        *(options_key(info.reference) for info in plan.estimators),
    }:
        raise BadInput(f"options.{unused.pop()}: no estimator has that name or class")
    names = {target.name for suite in plan.suites for target in suite.targets}
    if (development := set(plan.config["development"])) and not development < names:
        raise BadInput(f"development must name some but not all of the targets: {', '.join(sorted(names))}")
    for suite in plan.suites:
        if plan.estimators and any(suite.views[target.view].validation is None for target in suite.targets):
            raise BadInput("estimators need a validation set: raise data.validation, or set estimators=[]")
        if suite.validation is None and plan.asha.metric == "validation_accuracy":
            raise BadInput("search.asha.metric=validation_accuracy needs a validation set: raise data.validation")
    for trial in plan.trials:
        recipe, suite = plan.recipe(trial), plan.suite(trial)
        if min(recipe.batch_size, suite.train.images) < ranks:
            raise BadInput(f"train.batch_size is the global batch, and must give each of the {ranks} ranks an image")
        if recipe.shift >= suite.size:
            raise BadInput(f"train.shift must be less than data.size ({suite.size}), not {recipe.shift}")
