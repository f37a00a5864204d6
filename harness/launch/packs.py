"""Packs: the trials that one job runs, so that imports, data and the device are paid for once."""

import heapq
from collections.abc import Iterable

from oodcast.harness.spec.plan import Plan, Trial

STEP_IMAGES = 8
"""A step's fixed cost, in images."""
WAVE_MLPS, WAVE_NETS = 128, 16
WAVE_PARAMETERS = 2**27
"""It bounds the checkpoints that must be saved between a warning and the end of the job."""
WAVE_VALUES = 2**23
"""Of the input batches of one step."""


def split_into_packs(plan: Plan, trials: list[Trial], count: int) -> list[list[Trial]]:
    """Packs of much the same cost, each in the order given.

    The costs of different nets are not known, so each net's trials are shared out on their own: the longest first,
    to the pack that has least of that net, or else the fewest trials.
    """
    by_setup: dict[int, list[tuple[int, int]]] = {}
    for place, trial in enumerate(trials):
        recipe, images = plan.recipe(trial), plan.suite(trial).train.images
        cost = (recipe.steps_on(images) + 1) * (min(recipe.batch_size, images) + STEP_IMAGES)
        by_setup.setdefault(trial.setup, []).append((-cost, place))
    packs: list[list[int]] = [[] for _ in range(min(count, len(trials)))]
    for own in by_setup.values():
        loads = sorted((0, len(pack), index) for index, pack in enumerate(packs))
        for negative_cost, place in sorted(own):
            load, size, index = loads[0]
            packs[index].append(place)
            heapq.heapreplace(loads, (load - negative_cost, size + 1, index))
    return [[trials[place] for place in sorted(pack)] for pack in packs]


def wave_share(plan: Plan, trial: Trial) -> float:
    """The part of a wave that the trial fills. A GPU is busy with one wave, and has the memory for it."""
    setup, suite = plan.setups[trial.setup], plan.suite(trial)
    values = min(plan.recipe(trial).batch_size, suite.train.images) * suite.channels * suite.size**2
    most = WAVE_MLPS if setup.model.name.removeprefix("vp_") == "mlp" else WAVE_NETS
    return max(1 / most, setup.parameters / WAVE_PARAMETERS, values / WAVE_VALUES)


def first_wave(plan: Plan, trials: Iterable[Trial]) -> list[Trial]:
    """As many of these trials of one net as fit in a wave, from the first on."""
    wave, filled = [], 0.0
    for trial in trials:
        filled += wave_share(plan, trial)
        if filled > 1:
            break
        wave.append(trial)
    return wave
