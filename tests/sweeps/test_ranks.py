"""Several ranks on one trial, over gloo."""

import socket

import h5py
import pytest
import torch

from tests.helpers import NETS, TINY, oodcast, table, weights


@pytest.fixture(autouse=True)
def taken_port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        monkeypatch.setenv("MASTER_PORT", str(squatter.getsockname()[1]))
        yield


def test_one_two_and_three_ranks_reach_the_same_weights_and_exact_counts(tmp_path):
    """Batch 10 splits unevenly in three, and the 80 validation images leave two ranks with nothing."""
    sweep = [TINY, "model=vp_mlp,mlp", "model.options.width=256", "train.epochs=1", "estimators=[ac,hess_grad]"]
    sweep += ["search.variants={whole: {train.lr: 0.05}, parts: {train: {batch_size: 20, micro_batch: 10}}}"]
    runs = [tmp_path / str(ranks) for ranks in (1, 2, 3)]
    for out in runs:
        oodcast("run", *sweep, f"cluster.tasks_per_node={out.name}", "cluster.array_parallelism=1", "--out", out)
    for out in runs[1:]:
        assert set(table(out, "trials")["ranks"]) == {int(out.name)}
        torch.testing.assert_close(weights(out), weights(runs[0]), atol=2e-5, rtol=1e-4)
        ours, alone = table(out, "estimates"), table(runs[0], "estimates")
        assert ours["true"].tolist() == alone["true"].tolist()
        assert ours["predicted"].tolist() == pytest.approx(alone["predicted"].tolist(), abs=1e-3)
        with h5py.File(next(out.glob("trials/*/scores-*"))) as file:
            assert sorted(len(logits) for logits in file["logits"].values()) == [80, 1797]


def test_a_rank_that_raises_or_dies_fails_its_trial_and_spares_the_rest(tmp_path):
    sweep = [
        f"model={NETS}:Net",
        "model.options.rank=1",
        "model.options.fault=raise,die,none",
        "cluster.tasks_per_node=2",
    ]
    printed = oodcast("run", TINY, *sweep, "cluster.array_parallelism=1", "--out", tmp_path, status=1).stderr
    assert table(tmp_path, "trials")["status"].tolist() == ["failed", "failed", "done"]
    assert "told to raise" in printed
    assert "_1_log.out" in printed
