"""The command on a GPU, with trials that share it."""

import signal
from pathlib import Path

import pytest
import torch

from oodcast.harness.store.records import read_summary
from tests.helpers import TINY, counts, logs, oodcast, start, table, wait_until, weights

OWN = f"model={Path(__file__).with_name('nets.py')}:Net"
ON_CPU = ["cluster.gpus_per_node=0", "cluster.array_parallelism=1"]


def modes(out):
    return {read_summary(file).numerics for file in out.glob("trials/*/train.h5")}


def test_stacked_trials_and_their_estimates_equal_those_of_the_cpu(tmp_path):
    grid = ["model=mlp,vp_mlp", "train.lr=0.001,0.003,1e30", "search.seeds=2", "meta.sets=20"]
    scores = "estimators=[ac,hess_grad,hess_grad_unit,fid,projnorm,invariance,gdscore,atc_dist]"
    for out, where in (("gpu", []), ("cpu", ON_CPU)):
        oodcast("run", TINY, *grid, scores, *where, "--out", tmp_path / out)
    assert modes(tmp_path / "gpu") == {"graph stacked tf32"}
    gpu, cpu = (table(tmp_path / out, "trials") for out in ("gpu", "cpu"))
    assert gpu["status"].tolist() == cpu["status"].tolist()
    assert gpu["train_loss"].tolist() == pytest.approx(cpu["train_loss"].tolist(), rel=5e-3, nan_ok=True)
    gpu, cpu = (table(tmp_path / out, "estimates") for out in ("gpu", "cpu"))
    assert gpu["predicted"].isna().tolist() == cpu["predicted"].isna().tolist()
    assert (gpu["predicted"] - cpu["predicted"]).abs().groupby(gpu["estimator"]).median().max() < 0.02


def test_trials_on_parallel_streams_equal_each_one_alone(tmp_path):
    sweep = ["run", TINY, OWN, "train.epochs=30"]
    oodcast(*sweep, "train.lr=0.01,0.1,1e30", "search.seeds=3", "--out", tmp_path / "together")
    assert "9 trials train together" in logs(tmp_path / "together")
    assert modes(tmp_path / "together") == {"graph tf32"}
    oodcast(*sweep, "train.lr=0.1", "--out", tmp_path / "alone")
    ((trial, alone),) = weights(tmp_path / "alone").items()
    torch.testing.assert_close(weights(tmp_path / "together")[trial], alone, atol=0, rtol=0)


def test_a_trial_that_spoils_the_gpu_fails_alone(tmp_path):
    grid = ["model.options.habit=asserts", "train.lr=0.01,0.02,1e4,0.03"]
    oodcast("run", TINY, OWN, *grid, "--out", tmp_path, status=1)
    trials = table(tmp_path, "trials")
    assert counts(tmp_path).items() >= {"done": 3, "failed": 1}.items()
    assert trials.loc[trials["status"] == "done", "train.lr"].tolist() == [0.01, 0.02, 0.03]


@pytest.mark.parametrize("model", ["model=mlp", OWN])
def test_a_stopped_wave_resumes_to_the_same_weights(model, tmp_path):
    sweep = ["run", TINY, model, "train.lr=0.01,0.02,0.04", "train.epochs=1000", "store.checkpoint_seconds=0.2"]
    oodcast(*sweep, "--out", tmp_path / "whole")
    command = start(*sweep, "--out", out := tmp_path / "broken")
    wait_until(lambda: list(out.glob("trials/*/resume.pt")))
    command.send_signal(signal.SIGINT)
    command.communicate()
    oodcast(*sweep, "--out", out)
    assert logs(out).count("resumes at step") == 3
    torch.testing.assert_close(weights(out), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_stack_is_pruned_as_trials_on_the_cpu_are(tmp_path):
    search = ["train.lr=0.03,0.01,0.003,0.001,0.0003,0.0001", "train.epochs=9", "search.asha.metric=train_loss"]
    for out, where in (("gpu", []), ("cpu", ON_CPU)):
        oodcast("run", TINY, *search, *where, "--out", tmp_path / out)
    gpu, cpu = (table(tmp_path / out, "trials") for out in ("gpu", "cpu"))
    assert gpu["status"].tolist() == cpu["status"].tolist() == ["done"] + ["pruned"] * 5
    assert gpu["train_loss"][0] == pytest.approx(cpu["train_loss"][0], rel=0.1)
