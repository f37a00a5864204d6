"""Each way to take a step on a GPU, against the CPU or against the plain step."""

import gc
import re
import weakref

import pytest
import torch

from oodcast.datasets import Shape, load
from oodcast.harness.runtime.forward import forward
from oodcast.harness.runtime.ranks import Ranks
from oodcast.harness.spec.settings import TrainConfig
from oodcast.harness.train.replay import host_waits
from oodcast.harness.train.stack import Stack
from oodcast.harness.train.trainer import Trainer
from oodcast.models import Classifier, create_model
from tests.gpu.nets import Net
from tests.helpers import digit_arrays, write_folders

RECIPES = [
    {"momentum": 0.9},
    {"optimizer": "adamw"},
    {"precision": "bfloat16"},
    {"mixup": 1.0, "cutmix": 1.0, "crop_area": 0.5},
    {"freeze_backbone": True},
]


def trainer(name, device="cuda", fast=False, size=16, images=None, habit="", seed=0, **recipe):
    pixels, names = digit_arrays(0, 100)
    labels = torch.tensor([sorted(set(names)).index(each) for each in names])
    if images is None:
        images = Shape(size).fit(torch.from_numpy(pixels)[:, None]).to(device)
    torch.manual_seed(seed)
    net = Net(10, size, habit) if name == "own" else create_model(name, num_classes=10, input_size=size)
    model = Classifier(net, [0.3], [0.4], channels_last=True).to(device)
    recipe = TrainConfig(**{"epochs": 2, "batch_size": 10, "lr": 0.001, "shift": 1} | recipe)
    return Trainer(model, images, labels, recipe, seed, Ranks(torch.device(device)), fast_gpu=fast)


def finish(training):
    while not training.finished:
        training.advance()
    return training


def without_graph(training):
    training.replayed = None
    return training


@pytest.mark.parametrize("name", ["mlp", "vp_mlp", "lenet", "wrn_10_1", "vp_wrn_10_1"])
def test_every_path_gives_the_losses_of_the_cpu(name):
    expected = finish(trainer(name, "cpu")).curve
    assert finish(trainer(name)).curve == pytest.approx(expected, rel=2e-3)
    fast = finish(trainer(name, fast=True))
    assert (fast.modes, fast.curve) == ({"tf32", "graph"}, pytest.approx(expected, rel=5e-3))
    for precision in ("bfloat16", "float16"):
        assert finish(trainer(name, fast=True, precision=precision)).curve == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_graph_changes_no_bit_even_with_dropout(recipe):
    replayed = finish(trainer("own", fast=True, **recipe))
    plain = finish(without_graph(trainer("own", fast=True, **recipe)))
    assert "graph" in replayed.modes
    torch.testing.assert_close(replayed.model.state_dict(), plain.model.state_dict(), atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        ("reads", "makes the host wait, at .*nets.py"),
        ("draws", "draws random numbers on the host"),
        ("counts", "changes its own attributes"),
        ("counts elsewhere", "gives other weights"),
        ("synchronises", "capture failed"),
    ],
)
def test_a_net_that_a_graph_cannot_repeat_is_trained_without_one(habit, reason, capsys):
    training = finish(trainer("own", fast=True, habit=habit))
    assert training.modes == {"tf32"}
    assert re.search(reason, capsys.readouterr().out)
    if habit != "counts elsewhere":
        plain = finish(without_graph(trainer("own", fast=True, habit=habit)))
        assert training.curve == pytest.approx(plain.curve, rel=1e-3)
    assert "graph" in finish(trainer("own", fast=True)).modes


@pytest.mark.parametrize("name", ["mlp", "vp_mlp"])
def test_a_stack_gives_each_trial_the_losses_of_the_cpu(name):
    points = [(0.001, 0.1, 0), (1e30, 0.1, 0), (0.002, 0.0, 1), (0.0005, 5.0, 0)]

    def trainers(device, fast):
        return [
            trainer(name, device, fast, lr=lr, weight_decay=decay, seed=seed, momentum=0.5)
            for lr, decay, seed in points
        ]

    stack = Stack(stacked := trainers("cuda", True))
    while not stacked[0].finished:
        stack.advance()
    assert [each.diverged for each in stacked] == [False, True, False, False]
    for ours, alone in zip(stacked, map(finish, trainers("cpu", False)), strict=True):
        assert ours.modes == {"tf32", "graph", "stacked"}
        assert ours.losses.steps == alone.losses.steps
        assert ours.diverged or ours.curve == pytest.approx(alone.curve, rel=5e-3)


@pytest.mark.parametrize("recipe", [*RECIPES, {"precision": "float16"}, {"randaugment_ops": 2}])
@pytest.mark.parametrize(("size", "streamed"), [(16, False), (224, False), (224, True)])
def test_the_host_waits_at_most_once_in_20_steps(recipe, size, streamed, tmp_path, monkeypatch):
    images = None
    if streamed:
        monkeypatch.setattr("oodcast.datasets.loading.MEMORY_BYTES", 0)
        images = load(str(write_folders(tmp_path, *digit_arrays(0, 100))), shape=Shape(size))[0].images
    training = trainer("own", fast=True, size=size, images=images, epochs=9, **recipe)
    while training.step < 10:
        training.advance()
    with host_waits() as places:
        finish(training)
    assert 1 <= len(places) <= 80 / 20, set(places)


def test_a_trainer_and_its_graph_are_freed_without_the_garbage_collector():
    gc.disable()
    try:
        graph = weakref.ref(finish(trainer("mlp", fast=True)).replayed)
        assert graph() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["resnet18", "vp_wrn_10_1", "vp_mlp"])
def test_a_forward_pass_gives_the_outputs_of_the_cpu(name):
    training = finish(trainer(name, "cpu", size=32))
    model, images = training.release(), training.batches.images
    expected = forward(model, images, training.ranks, features=True)
    found = forward(model.cuda(), images, Ranks(torch.device("cuda")), features=True)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=5e-5)


def test_without_fast_gpu_a_convolutional_net_repeats_bit_for_bit():
    first, second = (finish(trainer("wrn_10_2", size=32, lr=0.1)).model.state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
