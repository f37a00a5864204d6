import json
import shutil

import h5py
import numpy as np
import pytest
import torch

from oodcast import load_model, load_results
from oodcast.datasets import loading
from oodcast.harness.cli import main
from oodcast.models import create_model
from tests.helpers import TINY, digit_arrays, oodcast, table, weights, without_timings, write_folders

pytestmark = pytest.mark.xdist_group("own data")
QUICK = ["model=mlp", "data.size=8", "train.epochs=5", "search.seeds=1", "meta.sets=8", "meta.size=40"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own") / "my data é"
    write_folders(home / "source", *digit_arrays(0, 600))
    images, labels = digit_arrays(600, 800, noise=70)
    write_folders(home / "sorted", images, labels)
    write_folders(home / "mislabelled", images[::-1], labels)
    write_folders(home, images, ["loose"] * 200)
    few = np.isin(labels, ["three", "eight", "nine"])
    for name in ("few", "few masked"):
        write_folders(home / name, images[few], np.char.upper(labels[few]))
    return home


@pytest.fixture(scope="module")
def run(home):
    targets = "data.targets=[sorted,mislabelled,loose,few,masked:few masked]"
    names = "estimators=[ac,cot,hess_grad,atc_dist,invariance,projnorm]"
    printed = oodcast(
        "run", "folders", "data.source=source", targets, names, "projnorm.steps=2", *QUICK, cwd=home
    ).stdout
    assert "targets without labels" in printed
    return home / "runs" / "folders"


def test_neither_labels_nor_their_order_reach_an_estimate(run):
    cells = load_results(run).estimates.set_index(["target", "estimator"])
    assert cells["predicted"].notna().all()
    assert (
        cells.loc["sorted", "predicted"].tolist()
        == cells.loc["mislabelled", "predicted"].tolist()
        == cells.loc["loose", "predicted"].tolist()
    )
    assert cells.loc["sorted", "true"].min() > 0.3 > cells.loc["mislabelled", "true"].max()
    assert not cells.loc["loose", "ranked"].any()
    assert "loose" not in set(table(run, "alignment")["target"])


def test_a_target_with_some_classes_is_scored_by_name_and_masked_only_if_declared(run, home):
    (trial,) = run.glob("trials/*")
    with h5py.File(trial / "train.h5") as file:
        config = json.loads(file.attrs["config"])
    net = create_model("mlp", num_classes=10, input_size=8).eval()
    net.load_state_dict(weights(run)[trial.name])
    images, labels = digit_arrays(600, 800, noise=70)
    pixels = torch.tensor(images)[:, None].expand(-1, 3, -1, -1) / 255
    logits = net((pixels - config["input"]["mean"][0]) / config["input"]["std"][0]).detach().numpy()
    classes = np.array(config["classes"])
    rows, columns = (np.isin(each, ["three", "eight", "nine"]) for each in (labels, classes))
    expected = [
        np.mean(classes[kept][logits[rows][:, kept].argmax(1)] == labels[rows]) for kept in (slice(None), columns)
    ]
    found = table(run, "evaluations").set_index("target").loc[["few", "few masked"]]
    assert found["accuracy"].tolist() == pytest.approx(expected)
    assert (found["masked"].tolist(), expected[0] < expected[1]) == ([False, True], True)


def test_given_checkpoints_are_scored_without_training(run, home, tmp_path):
    (file,) = run.glob("trials/*/weights.pt")
    torch.save(
        {"state_dict": {f"module.{name}": value for name, value in torch.load(file).items()}}, tmp_path / "net.pth"
    )
    normalisation = load_model(file.parent).input
    given = [
        f"data.mean={normalisation.mean}",
        f"data.std={normalisation.std}",
        f"model.checkpoint={tmp_path / 'net.pth'}",
        "model=mlp",
        "data.size=8",
        "estimators=[ac]",
        "data.validation=0.2",
    ]
    oodcast("run", "checkpoints", "data.source=source", "data.targets=[sorted]", *given, "--out", tmp_path, cwd=home)
    ours, theirs = (
        table(out, "estimates").set_index(["target", "estimator"]).loc["sorted", "ac"] for out in (tmp_path, run)
    )
    assert (ours["predicted"], ours["true"], table(tmp_path, "trials")["steps"][0]) == (
        theirs["predicted"],
        theirs["true"],
        0,
    )


def test_domains_are_left_out_in_turn_and_streaming_changes_no_result(tmp_path, monkeypatch):
    for index, domain in enumerate(("clear", "dim", "noisy")):
        write_folders(tmp_path / "domains" / domain, *digit_arrays(150 * index, 150 * index + 150, noise=30 * index))
    sweep = [
        "run",
        "folders",
        f"data.source={tmp_path / 'domains'}",
        "estimators=[ac,fid,atc_dist]",
        "train.crop_area=0.8",
        *QUICK,
    ]
    assert main([*sweep, "--out", str(tmp_path / "held")]) == 0
    monkeypatch.setattr(loading, "MEMORY_BYTES", 0)
    assert main([*sweep, "--out", str(tmp_path / "streamed")]) == 0
    assert table(tmp_path / "held", "trials")["data.holdout"].tolist() == ["clear", "dim", "noisy"]
    assert without_timings(tmp_path / "streamed") == without_timings(tmp_path / "held")
    assert all(isinstance(torch.load(file), dict) for file in tmp_path.glob("streamed/cache/set-*"))


def test_faults_in_the_data_are_named_before_anything_starts(home, tmp_path, capsys):
    def dry_run(*settings):
        status = main(["run", TINY, "data.per_class=null", *settings, "--dry-run", "--out", str(tmp_path / "out")])
        return status, "".join(capsys.readouterr())

    source = f"data.source={home / 'source'}"
    shutil.copytree(home / "few" / "NINE", tmp_path / "splits" / "test" / "wolf")
    status, printed = dry_run(source, f"data.targets=[{tmp_path / 'splits' / 'test'}]")
    assert (status, "classes that the source lacks: 'wolf'" in printed) == (2, True)
    for split in ("train", "test"):
        shutil.copytree(home / "few", tmp_path / "splits" / split, dirs_exist_ok=True)
    assert "holds the splits test, train" in dry_run(f"data.source={tmp_path / 'splits'}")[1]
    write_folders(tmp_path / "typo", digit_arrays(0, 3)[0], ["Cat", "cat", "dog"])
    assert "the classes 'Cat' and 'cat'" in dry_run(f"data.source={tmp_path / 'typo'}")[1]
    assert "at least 2 classes" in dry_run(f"data.source={home / 'loose'}")[1]
    assert "images of source are also trained on" in dry_run(source, f"data.targets=[{home / 'source'}]")[1]
    (tmp_path / "mine.py").write_text(
        "import torch\ndef Pairs(): return [(torch.full((3, 4, 4), i / 50), i % 2) for i in range(50)]"
    )
    assert "trains on Pairs (30)" in dry_run(f"data={tmp_path / 'mine.py'}:Pairs", "data.targets=[]")[1]
