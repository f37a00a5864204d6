"""The targets that `data.scenarios` adds to a suite."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from oodcast.datasets import ImageSet
from oodcast.datasets.scenarios import scenario_rows
from oodcast.harness.errors import BadInput
from oodcast.harness.spec.plan import SetInfo
from oodcast.harness.spec.settings import NO_SHIFT, SCENARIOS, DataConfig


def scenarios_of(data: DataConfig) -> list[str]:
    if unknown := [name for name in data.scenarios if name not in (*SCENARIOS, "all")]:
        raise BadInput(f"data.scenarios: {unknown[0]!r} is none of all, {', '.join(SCENARIOS)}")
    chosen = [name for name in SCENARIOS if name in data.scenarios or "all" in data.scenarios]
    # The validation set has no unknown classes, so such a net would be ranked among the others there.
    return [name for name in chosen if not (name == NO_SHIFT and data.unknown_classes)]


def scenario_label(scenario: str) -> str:
    """The name under which the tables show it."""
    return scenario.replace("_", " ")


def in_scenario(info: SetInfo, scenario: str) -> SetInfo:
    """The set under its name in that scenario, after any that it is already in."""
    joined = ", ".join(filter(None, [info.scenario, scenario_label(scenario)]))
    return replace(info, name=f"{info.plain_name} [{joined}]", scenario=joined)


def drawn_targets(
    target: ImageSet, info: SetInfo, data: DataConfig, keep: Callable[[ImageSet, int], SetInfo]
) -> Iterator[SetInfo]:
    """Each is a part of the target, so its outputs are rows of the target's. A target without labels has none."""
    for scenario in scenarios_of(data):
        if scenario == NO_SHIFT or not info.labelled:
            continue
        rows = scenario_rows(scenario, target, data.seed)
        if rows is not None:
            kept = keep(target.take(rows), info.class_subset)
            drawn = replace(kept, name=info.name, scenario=info.scenario, drawn_from=info.fingerprint)
            yield in_scenario(replace(drawn, rows=tuple(rows.tolist())), scenario)
