import os
import re

import pytest
import torch

from tests.helpers import NETS, TINY, oodcast, stamps, table, weights


@pytest.mark.parametrize("metric", ["train_loss", "validation_accuracy"])
def test_asha_prunes_and_a_pruned_trial_never_stands_in_for_a_full_one(tmp_path, metric):
    sweep = ["run", TINY, "train.lr=0.05,1e-4,1e-5,1e-6", "cluster.array_parallelism=1", "--out", tmp_path]
    sweep.append("search.asha.reduction=3")  # Of four trials only the best goes on, whatever the order of the rest.
    assert "3 pruned trials are left out" in oodcast(*sweep, f"search.asha.metric={metric}").stdout
    trials = table(tmp_path, "trials")
    assert trials[["status", "steps"]].to_numpy().tolist() == [["done", 48]] + [["pruned", 12]] * 3
    assert table(tmp_path, "alignment")[["trials", "pruned"]].to_numpy().tolist() == [[1, 3]]
    if metric == "train_loss":
        survivor = stamps(tmp_path)
        oodcast(*sweep)
        assert set(table(tmp_path, "trials")["steps"]) == {48}
        assert stamps(tmp_path).items() > survivor.items()


def test_a_pilot_projects_the_cost_sizes_the_packs_and_trains_no_trial(tmp_path):
    """A step of this net sleeps for 0.1 s, so a trial of 1,200 steps takes a little over two minutes."""
    (gate := tmp_path / "gate").touch()
    net, out = [f"model={NETS}:Net", f"model.options.gate={gate}"], tmp_path / "out"
    sweep = ["run", TINY, *net, "search.seeds=60", "train.epochs=100", "estimators=[hess_grad]", "--out", out]
    hours = re.search(r"([\d.]+) CPU-hours for 60 trials", oodcast(*sweep, "--pilot").stdout)[1]
    assert 2 <= float(hours) < 2.6
    assert not (out / "trials").exists()
    printed = oodcast(
        *sweep, "cluster=slurm", "cluster.timeout_min=30", "--dry-run", env=os.environ | {"PATH": ""}
    ).stdout
    # Three quarters of 30 minutes hold 8 to 11 such trials.
    assert 6 <= int(re.search(r"Slurm: (\d+) jobs", printed)[1]) <= 8


def test_hydras_multirun_writes_the_trials_that_run_would(tmp_path):
    common = ["data.per_class=20", "data.size=8", "data.corruptions=[]", "train.epochs=1", "estimators=[ac]"]
    oodcast("train", "-m", *common, "model=vp_mlp", "seed=0,1", "out=shared", cwd=tmp_path)
    before = stamps(tmp_path / "shared", "trials/*/*")
    (tmp_path / "sweep.yaml").write_text("defaults: [{data: demo}]")
    printed = oodcast(
        "run", "sweep.yaml", *common, "model=vp_mlp", "search.seeds=2", "--out", "shared", cwd=tmp_path
    ).stdout
    assert "2 trials of vp_mlp; 0 to start" in printed
    assert stamps(tmp_path / "shared", "trials/*/*") == before
    assert not torch.equal(*(net["1.weight"] for net in weights(tmp_path / "shared").values()))
    assert "train.lr" in oodcast("train", "train.lr=-1", cwd=tmp_path, status=2).stderr
