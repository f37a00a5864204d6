import json
import os

import pytest
import torch

from tests.helpers import TINY, oodcast, stamps, table, weights


@pytest.mark.parametrize("metric", ["train_loss", "validation_accuracy"])
def test_asha_prunes_and_a_pruned_trial_never_stands_in_for_a_full_one(tmp_path, metric):
    sweep = ["run", TINY, "train.lr=0.05,1e-4,1e-5,1e-6", "cluster.array_parallelism=1", "--out", tmp_path]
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
    sweep = ["run", TINY, "search.seeds=50", "train.epochs=5000", "estimators=[hess_grad]", "--out", tmp_path]
    assert "CPU-hours for 50 trials" in oodcast(*sweep, "--pilot").stdout
    assert not (tmp_path / "trials").exists()
    ((step, other, *_),) = json.loads((tmp_path / "pilot" / "costs.json").read_text()).values()
    per_job = int(0.75 * 3600 / (5000 * 12 * step + other))
    assert (
        f"Slurm: {-(-50 // per_job)} jobs"
        in oodcast(*sweep, "cluster=slurm", "--dry-run", env=os.environ | {"PATH": ""}).stdout
    )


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
