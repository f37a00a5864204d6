"""The witnesses in a sweep and in `estimate`, with a tiny backbone from a folder."""

import json

import pytest
import timm

from oodcast import load_results, pick
from tests.helpers import TINY, oodcast, stamps

pytestmark = pytest.mark.xdist_group("witness sweep")


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    out = tmp_path_factory.mktemp("witness")
    options = [f"options.witness.backbone={backbone}", "options.witness.steps=30", "data.targets=[mnist_5k:test]"]
    sweep = ["train.lr=0.01,0.1", "estimators=[ac,witness]", "cluster.array_parallelism=1"]
    printed = oodcast("run", TINY, *sweep, *options, "--out", out).stdout
    assert "witness uses the weights of local-dir" in printed
    assert "witness's own 90% intervals hold the truth in" in printed
    return out


def test_intervals_reach_the_tables_and_survive_a_second_reduce(run):
    oodcast("reduce", run)
    results = load_results(run)
    cells, row = results.estimates.query("estimator == 'witness'"), results.leaderboard.set_index("estimator")
    assert ((cells["low"] < cells["predicted"]) & (cells["predicted"] < cells["high"])).tolist() == [True, True]
    assert row.loc["witness", "width"] == pytest.approx((cells["high"] - cells["low"]).mean())
    assert row.loc["ac", ["coverage", "width"]].isna().all()
    assert pick(run, "witness").name == cells["trial"][cells["predicted"].idxmax()]


def test_another_row_with_the_same_witnesses_makes_none_of_them_again(run, tmp_path):
    before = stamps(run, "cache/shared-*")
    assert len(before) == 5  # two sets of features, the small net, and the verdicts on the anchors and the target
    oodcast("score", run, "--estimator", "witness", "options.witness.anchored=false", "--out", tmp_path)
    assert load_results(tmp_path).estimates["predicted"].notna().all()
    assert stamps(run, "cache/shared-*") == before


def test_estimate_recommends_the_best_that_it_can_have(run, backbone, tmp_path):
    trial, few = next(run.glob("trials/*")), ["--source", "mnist_5k:test", "--target", "optical_digits:test"]
    best = json.loads(oodcast("estimate", *few, "--model", trial, "--backbone", backbone, "--json").stdout)
    assert (best["recommended"], "witness_scratch" in best["skipped"]) == ("witness", True)
    assert best["estimates"]["witness"].keys() >= {"accuracy", "low", "high"}
    printed = oodcast("estimate", *few, "--model", trial, "--backbone", f"local-dir:{tmp_path}").stdout
    assert "(witness_scratch)" in printed
    assert "cannot be had" in printed


def test_several_backbones_serve_in_one_estimate(run, backbone, tmp_path):
    timm.models._hub.save_for_hf(timm.create_model("test_convnext"), tmp_path, safe_serialization=True)
    few = ["--source", "mnist_5k:test", "--target", "optical_digits:test", "--model", next(run.glob("trials/*"))]
    both = ["--backbone", backbone, "--backbone", f"local-dir:{tmp_path}"]
    one, two = (json.loads(oodcast("estimate", *few, *each, "--json").stdout) for each in (both[:2], both))
    assert one["estimates"].keys() == two["estimates"].keys()
    assert one["estimates"]["witness"]["accuracy"] != two["estimates"]["witness"]["accuracy"]


def test_a_sweep_whose_backbone_cannot_be_had_is_refused_before_it_starts(tmp_path):
    options = ["estimators=[witness]", f"options.witness.backbone=local-dir:{tmp_path}"]
    assert "witness_scratch needs none" in oodcast("run", TINY, *options, "--out", tmp_path / "run", status=2).stderr
    assert not (tmp_path / "run").exists()
