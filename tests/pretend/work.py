"""What the tests run on the pretend device, in a process of its own."""

from pathlib import Path

import pytest
import torch
from numpy.random import default_rng

from oodcast import estimate, load_results
from oodcast.datasets import Shape, load
from oodcast.datasets.pool import POOL
from oodcast.estimators.witness import scratch
from oodcast.harness.launch.work import work_on
from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import compose_sweep
from oodcast.harness.report.files import reduce_run
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.runtime.stop import Interrupted, Stop
from oodcast.harness.spec.settings import ClusterConfig, TrainConfig
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.run import Run
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model
from tests.helpers import TINY
from tests.pretend.device import DEVICE, READS

DEVICES = {"cpu": torch.device("cpu"), "pretend": DEVICE}
torch.set_num_threads(1)
scratch.STEPS = 20


def refuses_mistakes():
    ones = torch.ones(2, device=DEVICE)
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(2)
    with pytest.raises(TypeError, match="numpy"):
        ones.numpy()
    READS.clear()
    return ones.sum().item(), READS.total()


def sweep(out, settings, device, interrupted=False):
    """Give the tables of trials and of estimates."""
    run = Run(Path(out))
    plan, loader = make_plan("tiny", compose_sweep(TINY, settings), run)
    run.save(plan, ClusterConfig())
    save_labels(run, loader.sets.values())
    loader.save()
    for trial in plan.trials:
        if interrupted:
            with pytest.raises(Interrupted):
                work_on(Context(run=run, plan=plan, ranks=Ranks(DEVICES[device]), stop=Stop(asked=True)), trial)
            assert run.trial(trial).resume.exists()
        work_on(Context(run=run, plan=plan, ranks=Ranks(DEVICES[device])), trial)
    reduce_run(run)
    results = load_results(out)
    return results.trials, results.estimates


def host_reads(size, folder, recipe):
    """In the last 80 of 90 steps."""
    (found,) = load(str(folder), shape=Shape(size), streamed=size > 16)
    net = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), create_model("mlp", num_classes=10, input_size=4, width=8))
    model, recipe = Classifier(net, [0.5], [0.3]).to(DEVICE), TrainConfig(steps=90, batch_size=4, **recipe)
    trainer = Trainer(model, found.images, found.labels, recipe, 0, Ranks(DEVICE))
    while trainer.step < 10:
        trainer.advance()
    READS.clear()
    while not trainer.finished:
        trainer.advance()
    return READS.total()


def pooled(images, device):
    """Each operation of the meta-sets' pool, with the device that it ended on."""
    made = {name: each(images.to(DEVICES[device]), 0.6, default_rng(0)) for name, each in POOL.items()}
    return {name: each.cpu() for name, each in made.items()}, {each.device.type for each in made.values()}


def estimated(source, target, backbone, device):
    torch.manual_seed(0)
    net = create_model("mlp", num_classes=10, input_size=8, width=16).to(DEVICES[device])
    options = {"input_size": 8, "mean": [0.5], "std": [0.3], "allow_weak": True, "backbone": backbone, "meta_sets": 5}
    return estimate(net, source, target, estimators=["witness", "hess_grad"], **options)["estimates"]
