"""The variance-preserving paper's protocol on one tiny search: variants, rules, final nets, picking and analysis."""

import json
import shutil

import h5py
import pytest
import torch
from scipy import stats
from sklearn.metrics import accuracy_score

import oodcast as library
from oodcast.datasets import Shape, load
from oodcast.harness.errors import BadInput
from oodcast.models import create_model
from tests.helpers import TINY, oodcast, stamps, table

pytestmark = pytest.mark.xdist_group("selection")
SWEEP = f"""
defaults: [{json.dumps(TINY)}]
data: {{corrupt: "mnist_5k:test", corruptions: [noise, blur], severities: [1, 4]}}
model: {{options: {{width: 64}}}}
search:
  variants:
    plain: {{model: mlp}}
    kept: {{model: vp_mlp, data.validation: 0}}
  grid:
    train: {{lr: [0.003, 0.1], weight_decay: [0.001, 0.1]}}
  seeds: 2
  final: true
cluster: {{array_parallelism: 1}}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selection")
    (folder / "sweep.yaml").write_text(SWEEP)
    assert "kept+" in oodcast("run", folder / "sweep.yaml", "--out", folder / "run").stdout
    return folder / "run"


def test_each_repeats_pick_has_one_final_net_and_a_rerun_adds_none(run):
    trials = library.load_results(run).trials
    for seed, own in trials.groupby("seed"):
        plain, kept, retrained, longer = (own[own["model"] == name] for name in own["model"].unique())
        best = plain.sort_values(["validation_accuracy", "validation_loss"], ascending=[False, True]).iloc[0]
        assert retrained[["model", "parent", "train.lr", "steps"]].to_numpy().tolist() == [
            ["plain retrained", best["trial"], best["train.lr"], 4 * 20]
        ], seed
        lowest = kept["trial"][kept["train_loss"].idxmin()]
        assert longer[["model", "parent", "steps"]].to_numpy().tolist() == [["kept+", lowest, 2 * 4 * 20]]
    assert set(table(run, "alignment")["model"]) == {"plain", "kept"}
    before = stamps(run)
    assert "20 trials" in oodcast("run", run.parent / "sweep.yaml", "--out", run).stdout
    assert stamps(run) == before


def test_training_on_from_the_pick_equals_two_cycles_in_one_go(run, tmp_path):
    row = table(run, "trials").query("model == 'kept+' and seed == 0").iloc[0]
    recipe = [f"{key}={row[key]}" for key in ("train.lr", "train.weight_decay")]
    model = ["model=vp_mlp", "model.options.width=64", "data.validation=0", "train.cycles=2"]
    oodcast("run", TINY, *recipe, *model, "--out", tmp_path)
    ours, (whole,) = run / "trials" / row["trial"], tmp_path.glob("trials/*")
    torch.testing.assert_close(torch.load(ours / "weights.pt"), torch.load(whole / "weights.pt"), atol=0, rtol=0)
    with h5py.File(ours / "train.h5") as first, h5py.File(whole / "train.h5") as second:
        assert first["loss_curve"][()] == pytest.approx(second["loss_curve"][()])


def test_the_tables_follow_from_the_evaluations(run):
    results = library.load_results(run)
    cells, trials = results.evaluations, results.trials
    clean = cells.query("target == 'optical_digits'")
    final = results.final.query("target == 'optical_digits'").set_index("model")["balanced_accuracy"]
    picks = clean[clean["trial"].isin([*trials["parent"], *trials["trial"][trials["parent"] != ""]])]
    assert final.to_dict() == pytest.approx(picks.groupby("model")["balanced_accuracy"].mean().to_dict())
    assert set(results.final["target"]) == {"optical_digits", "all corruptions"}

    kept = clean.query("model == 'kept'")
    rules = results.selection.query("model == 'kept' and target == 'optical_digits'").set_index("rule")
    assert rules["regret"].to_dict() == pytest.approx(
        {"train_loss": kept["accuracy"].max() - kept["accuracy"][kept["train_loss"].idxmin()], "oracle": 0}
    )
    advised = results.selection.query("advised")[["model", "rule"]].drop_duplicates().to_numpy().tolist()
    assert advised == [["plain", "validation_accuracy"], ["kept", "train_loss"]]

    strong = cells[(cells["model"] == "kept") & cells["target"].str.endswith("_4")].groupby("trial")
    found = results.severity.set_index(["model", "target"]).loc[("kept", "severity 4"), "pearson"]
    assert found == pytest.approx(stats.pearsonr(strong["train_loss"].mean(), strong["loss"].mean())[0])


def test_the_picked_net_loads_with_and_without_the_library_and_has_its_stored_accuracy(run):
    answer = json.loads(oodcast("pick", run, "--only", "model=kept", "--json").stdout)
    folder = library.pick(run, only=["model=vp_mlp"])
    row = table(run, "evaluations").query("target == 'optical_digits'").set_index("trial").loc[answer["trial"]]
    assert (folder.name, row["model"]) == (answer["trial"], "kept+")
    (digits,) = load("optical_digits:test", shape=Shape(8))
    net = create_model(answer["model"]["name"], num_classes=10, input_size=8, **answer["model"]["options"]).eval()
    net.load_state_dict(torch.load(answer["weights"]))
    mean, std = (torch.tensor(answer["input"][name]).view(-1, 1, 1) for name in ("mean", "std"))
    for logits in (net((digits.images / 255 - mean) / std), library.load_model(folder)(digits.images)):
        assert accuracy_score(digits.labels, logits.argmax(1)) == pytest.approx(row["accuracy"], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "trained on different data"),
        (["--rule", "oracle"], "give --target"),
        (["--rule", "cot"], "there are: train_loss, validation_accuracy, oracle"),
        (["--only", "model=kept", "--rule", "validation_accuracy"], "cannot pick"),
    ],
)
def test_a_pick_that_is_not_defined_is_refused(run, options, cause):
    assert cause in oodcast("pick", run, *options, status=2).stderr


def test_the_oracle_is_labelled(run):
    assert "reads the target's labels" in oodcast("pick", run, "--rule", "oracle", "--target", "optical_digits").stdout


def test_training_loss_is_not_the_default_where_it_cannot_be_trusted(tmp_path):
    sweep = ["model=vp_mlp,mlp", "train.shift=0,1", "train.lr=0.01,0.1", "data.validation=0"]
    oodcast("run", TINY, *sweep, "cluster.array_parallelism=1", "--out", tmp_path)
    with pytest.raises(BadInput, match="without augmentation"):
        library.pick(tmp_path, only=["model=vp_mlp", "train.shift=0"])
    with pytest.raises(BadInput, match="not fully variance-preserving"):
        library.pick(tmp_path, only=["model=mlp"])
    assert "Beware" in oodcast("pick", tmp_path, "--only", "model=mlp", "--rule", "train_loss").stdout
    assert not table(tmp_path, "selection").query("model == 'mlp'")["advised"].any()
    assert "Do not pick mlp by training loss" in (tmp_path / "report.html").read_text()


def test_analyses_join_the_tables_the_figures_and_an_export(run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    oodcast("clean", copy)
    oodcast("analyse", copy, "signal")
    monkeypatch.setattr(  # No download: random features tell these sets apart too.
        "oodcast.harness.score.shift.create_model",
        lambda name, pretrained, **shape: create_model("mlp", **shape | {"num_classes": 2}, depth=1, width=32),
    )
    monkeypatch.setattr("oodcast.harness.score.shift.REPEATS", 2)
    oodcast("analyse", copy, "shift")
    assert table(copy, "signal").groupby(["model", "stage"]).size().tolist() == [2, 2, 1, 1]
    assert table(copy, "shift")["diversity"].between(0, 1).sum() == 2 * 5
    oodcast("export", copy)
    shutil.unpack_archive(copy / "export.zip", out := tmp_path / "out")
    assert {"signal", "severity", "grid-train_loss"} <= {file.stem for file in out.glob("figures/*.pdf")}
    shutil.rmtree(out / "figures")
    oodcast("reduce", out)
    for name in ("signal", "shift", "final", "selection", "severity"):
        assert (out / "tables" / f"{name}.md").read_text() == (copy / "tables" / f"{name}.md").read_text()
