"""What a sweep will cost, from the measurements of its pilot."""

from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal

from oodcast.harness.code import digest
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.store.files import read_json
from oodcast.harness.store.run import Run

FILL = 0.75
"""The share of the time limit that a pack is sized to take."""


class Cost(NamedTuple):
    step_seconds: float
    other_seconds: float
    """Building the net, evaluating and scoring."""
    peak_bytes: int
    device: str


def costs_file(run: Run) -> Path:
    return run.path / "pilot" / "costs.json"


def cost_key(plan: Plan, cluster: ClusterConfig, trial: Trial) -> str:
    """Trials with one key cost the same for each step."""
    recipe = plan.recipe(trial)
    label, ranks = plan.setups[trial.setup].label, cluster.ranks
    batch = [recipe.batch_size, recipe.micro_batch] if recipe.micro_batch else recipe.batch_size
    return digest(label, plan.request(trial), ranks, batch, recipe.precision, recipe.freeze_backbone)


def _measured(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> list[tuple[Trial, Cost, float]]:
    """Each trial with its cost and its seconds, or nothing unless a pilot has covered them all."""
    costs = read_json(costs_file(run), dict[str, Cost]) if costs_file(run).exists() else {}
    found = []
    for trial in trials if costs else []:
        if (key := cost_key(plan, cluster, trial)) not in costs:
            return []
        cost, steps = costs[key], plan.recipe(trial).steps_on(plan.suite(trial).train.images)
        found.append((trial, cost, cost.step_seconds * steps + cost.other_seconds))
    return found


def pack_size(run: Run, plan: Plan, cluster: ClusterConfig) -> int | None:
    """The setting, or else as many trials as the pilot says fit in the time limit."""
    if cluster.pack_size or not (measured := _measured(run, plan, cluster, plan.trials)):
        return cluster.pack_size
    mean = sum(seconds for *_, seconds in measured) / len(measured)
    return max(1, int(FILL * 60 * cluster.timeout_min / mean))


def scoring_seconds(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> float:
    """Of all the trials, as the pilot has measured them, or 0 without one."""
    return sum(cost.other_seconds for _, cost, _ in _measured(run, plan, cluster, trials))


def projection(run: Run, plan: Plan, cluster: ClusterConfig, trials: list[Trial]) -> list[str]:
    measured, lines = _measured(run, plan, cluster, trials), list[str]()
    if not measured:
        return []
    for label in dict.fromkeys(plan.setups[trial.setup].label for trial, *_ in measured):
        own = [(cost, seconds) for trial, cost, seconds in measured if plan.setups[trial.setup].label == label]
        mean, peak = sum(seconds for _, seconds in own) / len(own), max(cost.peak_bytes for cost, _ in own)
        lines.append(f"{label}: {mean:,.1f} s a trial on {own[0][0].device}, and {decimal(peak)} of memory a rank")
    hours = sum(seconds for *_, seconds in measured) * cluster.ranks / 3600
    unit = "CPU" if all(cost.device == "cpu" for _, cost, _ in measured) else "GPU"
    return [*lines, f"Projected: {hours:,.2f} {unit}-hours for {len(trials):,} trials, if none is pruned"]
