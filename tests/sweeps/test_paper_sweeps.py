"""The variance-preserving paper's sweep files, at their real architectures, on a few stand-in images."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import built_in, checked, compose_sweep
from oodcast.harness.train.nets import initial_model
from oodcast.harness.train.ranks import Ranks
from oodcast.harness.train.trainer import Trainer

TRIALS = {"hps1": 200, "hps2": 1500, "hps3": 400, "case": 200, "ablation": 1200}
TRIALS |= dict.fromkeys(["vp_hps2_isic2018", "vp_hps2_clamm", "vp_hps2_cub"], 600)
trained = set()


@pytest.mark.xdist_group("paper")
@pytest.mark.parametrize("sweep", [name for name in built_in() if name.startswith("vp_")])
def test_it_plans_in_full_and_each_of_its_nets_trains(sweep, tmp_path):
    data = checked(compose_sweep(sweep, [])).data
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, 16, data.channels), dtype=np.uint8)
    np.savez(tmp_path / "few.npz", images=pixels, labels=np.arange(12) % 2)
    stand_in = [f"data.source={tmp_path / 'few.npz'}", "data.targets=[]", "data.corruptions=[]"]
    plan, loader = make_plan(sweep, compose_sweep(sweep, stand_in))
    assert len(plan.trials) == TRIALS.get(sweep, TRIALS[sweep.split("_")[1]])
    for trial in {trial.setup: trial for trial in plan.trials}.values():
        setup, suite = plan.setups[trial.setup], plan.suite(trial)
        recipe = replace(plan.recipe(trial), steps=2, batch_size=2, lr=0.01)
        assert recipe.momentum == (0 if setup.model.name.startswith("vp_") else 0.9)
        # Many files share a net, its input and its augmentation.
        if (work := repr((setup.model, suite.size, suite.channels, bool(recipe.mixup)))) not in trained:
            trained.add(work)
            images, cpu = loader.sets[suite.train.fingerprint], torch.device("cpu")
            trainer = Trainer(initial_model(setup, suite, 0, cpu), images.images, images.labels, recipe, 0, Ranks(cpu))
            before = next(trainer.model.parameters()).clone()
            trainer.advance()
            assert (trainer.step, math.isfinite(trainer.curve[0])) == (2, True)
            assert not before.equal(next(trainer.model.parameters()))
