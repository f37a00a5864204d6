"""Reading a plan of format 1. `plan.inherit` matches its trials to today's ids."""

from dataclasses import replace
from typing import Any

import msgspec

from oodcast.harness.code import is_user_code
from oodcast.harness.spec.ids import estimator_key, meta_key
from oodcast.harness.spec.plan import Inherited, Plan, data_label


def convert(content: dict[str, Any]) -> Plan:
    for suite in content["suites"]:
        suite["class_subsets"] = suite["views"]
        for target in suite["targets"]:
            target["class_subset"] = target["view"]
    plan = msgspec.convert(content, Plan)
    settings = {trial.setup: trial.settings for trial in plan.trials}
    setups = [
        replace(setup, bracket=setup.label, label=setup.label + data_label(plan.config, settings.get(index, {})))
        for index, setup in enumerate(plan.setups)
    ]
    subsets = [subset for suite in plan.suites for subset in suite.class_subsets]
    ids = {meta_key(plan.config.meta, each.validation, version=1): each.meta_fingerprint for each in subsets}
    for info in plan.estimators:
        if info.runnable and not is_user_code(info.reference):
            ids[estimator_key(info.reference.split("+"), 1, info.options, version=1)] = info.version
    return replace(plan, setups=setups, inherited=Inherited(ids=ids))
