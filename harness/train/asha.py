"""Asynchronous successive halving, with a folder in place of a server."""

import math

from oodcast.harness.code import digest
from oodcast.harness.spec.plan import Plan, Trial
from oodcast.harness.store.files import write_bytes
from oodcast.harness.store.run import Run


def rungs(plan: Plan, epochs: int) -> list[int]:
    """The epochs after which a trial may be pruned."""
    asha = plan.config.search.asha
    steps = (asha.grace_epochs * asha.reduction**power for power in range(epochs.bit_length()))
    return [epoch for epoch in steps if epoch < epochs] if asha.metric else []


def survives(run: Run, plan: Plan, trial: Trial, epoch: int, cost: float) -> bool:
    """Record the trial's cost at a rung, and say whether it is in the best 1 / reduction of those so far.

    A trial competes only with those of its own model, data and seed. The cost is in the name of an empty
    file, so one listing reads the rung.
    """
    setup = plan.setups[trial.setup]
    bracket = digest(plan.search, setup.bracket, plan.suite(trial).train.fingerprint, trial.seed)
    rung = run.path / "asha" / f"{bracket}-{epoch}"
    cost = cost if math.isfinite(cost) else math.inf
    write_bytes(rung / f"{trial.id}_{cost!r}", b"")
    # An earlier sweep in this folder may have left the costs of trials that are not in this one.
    rivals = {each.id for each in plan.trials if each.setup == trial.setup}
    costs = {file.name[:16]: file.name[17:] for file in rung.iterdir() if file.name[:16] in rivals}
    better = sum(float(other) < cost for owner, other in costs.items() if owner != trial.id)
    return better < max(1, len(costs) // plan.config.search.asha.reduction)
