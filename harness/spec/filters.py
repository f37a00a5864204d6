"""`--only`: some of a plan's trials."""

from collections.abc import Sequence

from oodcast.harness.code import short_name
from oodcast.harness.errors import BadInput, as_bad_input
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.text import read_yaml


def matching(plan: Plan, filters: Sequence[str]) -> list[Trial]:
    """The trials that meet every `KEY=VALUE[,VALUE...]`. A model goes by its name or by its label in the tables."""
    trials = plan.trials

    def facts(trial: Trial) -> dict[str, list[object]]:
        setup = plan.setups[trial.setup]
        own = {"trial": trial.id, "seed": trial.seed, **trial.settings}
        return {"model": [short_name(setup.model.name), setup.label], **{key: [each] for key, each in own.items()}}

    for text in filters:
        key, _, values = text.partition("=")
        with as_bad_input(f"--only {text}"):
            wanted = [values, *values.split(","), *(read_yaml(each, key) for each in values.split(","))]
        if key not in (keys := dict.fromkeys(name for trial in plan.trials for name in facts(trial))):
            raise BadInput(f"--only {text}: the key must be one of {', '.join(keys)}")
        trials = [trial for trial in trials if any(value in wanted for value in facts(trial).get(key, []))]
        if not trials:
            raise BadInput(f"--only {text}: no trial matches")
    return trials
