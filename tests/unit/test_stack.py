"""The maths of stacking and the checks of a graph, on the CPU. tests/gpu runs the same on a GPU."""

import io
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from oodcast.harness.plan.build import make_plan
from oodcast.harness.plan.compose import compose_sweep
from oodcast.harness.runtime.context import Context
from oodcast.harness.runtime.stop import Interrupted
from oodcast.harness.store.labels import save_labels
from oodcast.harness.store.records import read_summary
from oodcast.harness.store.run import Run
from oodcast.harness.train import replay, wave
from oodcast.harness.train.stack import Stack, StackDiffers, StackedStep, stack_key
from oodcast.harness.train.trial import Training
from tests.helpers import NETS, TINY
from tests.unit.test_trainer import CPU, finish, trainer


@pytest.fixture(autouse=True)
def graphs_on_the_cpu(monkeypatch):
    """As a CUDA graph does, the stand-in repeats the recorded operations and runs none of the Python again."""

    def capture(work):
        state = [tensor for group in work.func.state() for tensor in group]
        saved = [tensor.detach().clone() for tensor in state]
        graph = make_fx(lambda: work())()
        for tensor, values in zip(state, saved, strict=True):
            tensor.detach().copy_(values)
        return torch.no_grad()(graph)

    monkeypatch.setattr(replay, "capture", capture)
    monkeypatch.setattr(replay, "on_capture_stream", nullcontext)
    monkeypatch.setattr(replay, "host_waits", lambda: nullcontext([]))


SETTINGS = {"epochs": 5, "batch_size": 10, "shift": 1}
POINTS = [(0.02, 0.01, 0), (1e30, 0.1, 0), (0.004, 0.0, 1), (0.01, 2.0, 0), (0.03, 0.001, 2)]


def trainers(fast, **recipe):
    return [
        trainer(fast_gpu=fast, seed=seed, lr=lr, weight_decay=decay, **SETTINGS | recipe) for lr, decay, seed in POINTS
    ]


@pytest.mark.parametrize("recipe", [{"momentum": 0.9}, {"mixup": 1.0, "cutmix": 1.0}])
def test_a_replayed_step_reads_everything_that_varies_from_its_own_tensors(recipe):
    settings = SETTINGS | recipe | {"lr": 0.02}
    eager, replayed = trainer(**settings), trainer(fast_gpu=True, **settings)
    torch.testing.assert_close(finish(replayed), finish(eager), atol=1e-4, rtol=1e-3)
    assert replayed.curve == pytest.approx(eager.curve, rel=1e-4)
    assert "graph" in replayed.modes


@pytest.mark.parametrize(
    "recipe",
    [
        {"momentum": 0.9},
        {"name": "vp_mlp", "options": {"width": 64}},
        {"mixup": 1.0, "cutmix": 1.0, "warmup_epochs": 1},
    ],
)
def test_each_row_of_a_stack_equals_its_trial_alone_even_beside_one_that_diverges(recipe):
    stack = Stack(stacked := trainers(True, **recipe))
    while not stacked[0].finished:
        stack.advance()
    assert [each.diverged for each in stacked] == [False, True, False, False, False]
    for ours, alone in zip(stacked, trainers(False, **recipe), strict=True):
        expected = finish(alone)
        assert ours.losses.steps == alone.losses.steps
        if not ours.diverged:
            torch.testing.assert_close(ours.release().state_dict(), expected, atol=1e-4, rtol=1e-3)
            assert ours.curve == pytest.approx(alone.curve, rel=1e-4)


def test_a_checkpoint_from_a_stack_holds_one_trial_and_resumes_alone():
    stack = Stack(stacked := trainers(True, momentum=0.9))
    stack.advance()
    alone, resumed = (trainers(False, momentum=0.9)[2] for _ in range(2))
    alone.advance()
    files = [io.BytesIO(), io.BytesIO()]
    torch.save(stacked[2].state_dict(), files[0])
    torch.save(alone.state_dict(), files[1])
    assert files[0].tell() < 1.05 * files[1].tell()
    resumed.load_state_dict(torch.load(io.BytesIO(files[0].getvalue())))
    torch.testing.assert_close(finish(resumed), finish(alone), atol=1e-4, rtol=1e-3)
    assert "stacked" in resumed.modes


def test_a_stack_that_gives_a_row_the_rate_of_another_is_refused(monkeypatch):
    step = StackedStep.__call__
    monkeypatch.setattr(StackedStep, "__call__", lambda self, batch, lr: step(self, batch, lr.flip(0)))
    with pytest.raises(StackDiffers):
        Stack(trainers(True)).advance()


def test_a_graph_that_keeps_its_first_batch_is_refused(monkeypatch, capsys):
    def frozen(work):
        batch, lr = work.args
        kept = type(batch)(batch.inputs.clone(), batch.labels.clone())
        return lambda: work.func(kept, lr)

    monkeypatch.setattr(replay, "capture", frozen)
    replayed = trainer(fast_gpu=True, **SETTINGS)
    torch.testing.assert_close(finish(replayed), finish(trainer(**SETTINGS)), atol=1e-4, rtol=1e-3)
    assert "the graph gives other weights" in capsys.readouterr().out
    assert "graph" not in replayed.modes


def test_only_trials_that_differ_in_rates_and_seeds_share_a_stack():
    first = stack_key(trainer(lr=0.1))
    assert stack_key(trainer(lr=0.2, weight_decay=0.3, seed=1)) == first
    for other in ({"batch_size": 5}, {"momentum": 0.5}, {"optimizer": "adamw"}, {"name": "wrn_10_1", "options": {}}):
        assert stack_key(trainer(**other)) != first


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(wave, "LaneStream", lambda index: SimpleNamespace(active=nullcontext))
    monkeypatch.setattr(wave, "wait_for_lanes", lambda: None)

    def context(name, *settings):
        plan, loader = make_plan("tiny", compose_sweep(TINY, list(settings)))
        save_labels(run := Run(tmp_path / name), loader.sets.values())
        images = {key: each.images for key, each in loader.sets.items()}
        return Context(run=run, plan=plan, ranks=CPU, fast_gpu=name != "alone", read_images=images.__getitem__)

    return context


def summaries(context):
    folders = map(context.run.trial, context.plan.trials)
    files = [each.training if each.training.exists() else each.pruned(context.plan.search) for each in folders]
    return [read_summary(file) for file in files]


def test_a_wave_prunes_and_ends_its_trials_as_they_would_alone(sweep):
    rates = "train.lr=0.03,0.01,1e30,0.003,0.001"
    settings = [rates, "train.batch_size=10,20", "train.epochs=5", "search.asha.metric=train_loss"]
    together, alone = sweep("together", *settings), sweep("alone", *settings)
    assert len(wave.train_wave(together, together.plan.trials)) == 10
    found = summaries(together)
    assert {each.status for each in found} == {"done", "pruned", "diverged"}
    for trial, summary in zip(alone.plan.trials, found, strict=True):
        training = Training(alone, trial)
        while training.trainer.step < summary.steps:
            training.trainer.advance()
        assert summary.running_loss == pytest.approx(training.trainer.curve[-1], rel=1e-3, nan_ok=True)
        assert "stacked" in summary.numerics


def test_a_wave_that_is_asked_to_stop_saves_every_trial_and_resumes(sweep):
    settings = ["train.lr=0.03,0.01", "search.seeds=2"]
    broken, whole = sweep("broken", *settings), sweep("whole", *settings)
    broken.stop.asked = True
    with pytest.raises(Interrupted):
        wave.train_wave(broken, broken.plan.trials)
    assert all(broken.run.trial(trial).resume.exists() for trial in broken.plan.trials)
    broken.stop.asked = False
    found, expected = (wave.train_wave(each, each.plan.trials) for each in (broken, whole))
    for trial, model in expected.items():
        torch.testing.assert_close(found[trial].state_dict(), model.state_dict(), atol=1e-5, rtol=1e-4)


def test_an_error_in_one_lane_leaves_the_others_to_finish(sweep, capsys):
    context = sweep("together", f"model={NETS}:Net", "model.options.fault=raise", "train.steps=2,30")
    assert list(wave.train_wave(context, context.plan.trials)) == [context.plan.trials[0].id]
    assert "will be tried alone, after RuntimeError: told to raise" in capsys.readouterr().out
