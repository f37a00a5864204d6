"""The images of a stored plan."""

from dataclasses import replace

from oodcast.harness.errors import BadInput
from oodcast.harness.plan.build import data_of
from oodcast.harness.plan.data import SuiteLoader
from oodcast.harness.plan.model import Plan
from oodcast.harness.plan.setups import is_unchanged
from oodcast.harness.store.run import Run
from oodcast.harness.store.tensors import cache_file


def with_images(plan: Plan, base: Run, run: Run, *, needed: bool) -> tuple[Plan, SuiteLoader | None]:
    """Use the cache that is there, or else read the data again and check that it is the same."""
    if needed and (changed := [setup.label for setup in plan.setups if not is_unchanged(setup)]):
        raise BadInput(f"the file of the model {changed[0]} has changed or gone since it was trained")
    sets = [info for suite in plan.suites for info in (suite.train, *suite.evaluated)]
    for cache in (run.cache(plan.store), base.cache(plan.store)):
        if all(cache_file(cache, info.fingerprint).exists() for info in sets):
            store = plan.config["store"] | ({} if cache == run.cache(plan.store) else {"cache": str(cache)})
            return replace(plan, config=plan.config | {"store": store}), None
    loader = SuiteLoader(plan.meta, run.cache(plan.store))
    try:
        for trial in {plan.setups[trial.setup].suite: trial for trial in plan.trials}.values():
            loader.load(data_of(plan.config, trial.settings))
        if changed := [info.name for info in sets if info.fingerprint not in loader.sets]:
            raise BadInput(f"the images of {changed[0]} are no longer those that the sweep ran on")
    except BadInput:
        if needed:
            raise
        return plan, None
    return plan, loader
