"""The variance-preserving paper's sweep files, at their real architectures, on a few stand-in images."""

import math
from dataclasses import replace

import numpy as np
import pytest

from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import built_in, checked, compose_sweep
from oodcast.harness.runtime import nets
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.train.trainer import Trainer

TRIALS = {"hps1": 200, "hps2": 1500, "hps3": 400, "case": 200, "ablation": 1200}
TRIALS |= dict.fromkeys(["vp_hps2_isic2018", "vp_hps2_clamm", "vp_hps2_cub"], 600)


@pytest.fixture(scope="module")
def train():
    """Many files share a net, its input and its augmentation. Such work is done once, and judged for each file."""
    outcomes = {}

    def two_steps(spec, images, recipe):
        key = repr((spec.model, spec.input.size, spec.input.channels, bool(recipe.mixup)))
        if key not in outcomes:
            trainer = Trainer(nets.load(spec), images.images, images.labels, recipe, 0, Ranks(nets.CPU))
            before = next(trainer.model.parameters()).clone()
            trainer.advance()
            outcomes[key] = trainer.step, trainer.curve[0], not before.equal(next(trainer.model.parameters()))
        return outcomes[key]

    return two_steps


@pytest.mark.xdist_group("paper")
@pytest.mark.parametrize("sweep", [name for name in built_in() if name.startswith("vp_")])
def test_it_plans_in_full_and_each_of_its_nets_trains(sweep, train, tmp_path):
    data = checked(compose_sweep(sweep, []))[0].data
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, 16, data.channels), dtype=np.uint8)
    np.savez(tmp_path / "few.npz", images=pixels, labels=np.arange(12) % 2)
    stand_in = [f"data.source={tmp_path / 'few.npz'}", "data.targets=[]", "data.corruptions=[]"]
    plan, loader = make_plan(sweep, compose_sweep(sweep, stand_in))
    assert len(plan.trials) == TRIALS.get(sweep, TRIALS[sweep.split("_")[1]])
    for trial in {trial.setup: trial for trial in plan.trials}.values():
        spec, recipe = plan.initial_model(trial), replace(plan.recipe(trial), steps=2, batch_size=2, lr=0.01)
        assert recipe.momentum == (0 if spec.model.name.startswith("vp_") else 0.9)
        steps, loss, moved = train(spec, loader.sets[plan.suite(trial).train.fingerprint], recipe)
        assert (steps, math.isfinite(loss), moved) == (2, True, True)
