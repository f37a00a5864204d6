"""Reading a plan of format 1. `plan.inherit` matches its stored work to today's ids."""

from dataclasses import replace
from typing import Any

import msgspec

from oodcast.harness.spec.plan import Plan, data_label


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
    return replace(plan, setups=setups)
