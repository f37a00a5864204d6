"""Making the plan. All that can be wrong with a sweep should show here, before anything is written."""

import copy
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from omegaconf import DictConfig

from oodcast.harness.code import digest, package_version
from oodcast.harness.errors import BadInput
from oodcast.harness.plan.checks import check_plan
from oodcast.harness.plan.compose import axis_key, checked, flatten
from oodcast.harness.plan.data import SuiteLoader
from oodcast.harness.plan.estimators import describe_estimators, prepare_estimators, scoring_version
from oodcast.harness.plan.final import finalists, follow_up
from oodcast.harness.plan.model import VARIANT, Plan, Setup, Suite, Trial, recipe_of
from oodcast.harness.plan.paths import absolute, absolute_data
from oodcast.harness.plan.schema import DataConfig, ModelConfig
from oodcast.harness.plan.search import search_points
from oodcast.harness.plan.setups import describe_setup, setup_version
from oodcast.harness.store.run import Run

TRAINING_CODE = (
    "models/*.py",
    *(f"datasets/{name}.py" for name in ("augment", "mixing", "randaugment")),
    *(f"harness/train/{name}.py" for name in ("batches", "inplace", "nets", "optimizer", "ranks", "replay", "trainer")),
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
    holdouts = [] if "data.holdout" in points[0] else setups.loader.holdouts(data_of(config, points[0]))
    code = package_version(*TRAINING_CODE)
    trials: dict[str, Trial] = {}

    def add(point: dict[str, Any], seed: int, parent: str = "", ending: str = "") -> None:
        index, version = setups.of(point, ending)
        recipe = recipe_of(config["train"], point, setups.described[index])
        key = digest(code, version, recipe, seed, *filter(None, [parent]))
        trial = Trial(id=key, setup=index, seed=seed, settings=point, parent=parent)
        if setups.described[trials.setdefault(key, trial).setup] != setups.described[index]:
            raise BadInput(f"search: {point} and {trials[key].settings} would train the same net")

    def assembled() -> Plan:
        asha = sweep.search.asha
        return Plan(
            name=name,
            config=config,
            suites=setups.suites,
            setups=setups.described,
            estimators=[],
            trials=list(trials.values()),
            requests=[],
            search=digest(code, vars(asha), config["train"], sorted(points[0])) if asha.metric else "",
        ).with_estimators(estimators, scoring_version())

    # Seed by seed, so that an unfinished sweep already covers its whole grid.
    for seed in seeds or range(sweep.search.seeds):
        if sweep.search.resample:
            points = search_points(composed, replace(sweep.search, sample_seed=sweep.search.sample_seed + seed))
        for held_out in [{"data.holdout": domain} for domain in holdouts] or [{}]:
            for point in points:
                add(point | held_out, seed)
    plan = assembled()
    check_plan(plan)
    prepare_estimators(estimators if download else [])
    if picks := finalists(run, plan) if run else []:
        for picked in picks:
            settings, ending = follow_up(plan, picked)
            add(settings, picked.seed, picked.id, ending)
        plan = assembled()
    return plan, setups.loader


class _Setups:
    """The distinct suites and set-ups among the points, each loaded and checked once."""

    def __init__(self, config: dict[str, Any], loader: SuiteLoader, download: bool) -> None:
        self.config, self.loader, self.download = config, loader, download
        self.suites: list[Suite] = []
        self.described: list[Setup] = []
        self._suites: dict[str, int] = {}
        self._known: dict[str, tuple[int, str]] = {}

    def of(self, point: dict[str, Any], ending: str) -> tuple[int, str]:
        """The position and the version of the point's set-up. `ending` goes after its label."""
        key = json.dumps([ending, *(item for item in point.items() if not item[0].startswith("train."))])
        if key not in self._known:
            self._known[key] = self._add(point, ending)
        return self._known[key]

    def _add(self, point: dict[str, Any], ending: str) -> tuple[int, str]:
        data = data_of(self.config, point)
        index = self._suites.setdefault(repr(data), len(self.suites))
        if index == len(self.suites):
            self.suites.append(self.loader.load(data))
        suite = self.suites[index]
        model = ModelConfig(**swept(self.config, "model", point))
        train = self.loader.sets[suite.train.fingerprint]
        setup = describe_setup(model, data, suite, index, train, download=self.download)
        # A net of another width is another model: its trials must not share a correlation with this one's.
        axes = [axis_key(key) for kind in ("grid", "random") for key in flatten(self.config["search"][kind])]
        names = [point[VARIANT]] if VARIANT in point else []
        names += [setup.label] if not names or "model.name" in axes else []
        form = [f"{key.split('.')[-1]}={point[key]}" for key in axes if _changes_the_form(key)]
        self.described.append(replace(setup, label=" ".join([*names, *form]) + ending))
        return len(self.described) - 1, setup_version(setup, suite)


def _changes_the_form(key: str) -> bool:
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
