"""A run folder of each stored format must open, whole, in every later version. Never make these archives again.

The released code wrote both on Python 3.11. `format1_runs.tar.xz` has the sweep files beside their runs.
"""

import json
import shutil
import tarfile
from pathlib import Path

import h5py
import pandas as pd
import pytest
import torch

from oodcast import load_model, load_results, pick
from oodcast.harness.store.files import FORMAT
from tests.helpers import logs, oodcast, stamps, table


@pytest.fixture
def run(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def home(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1_runs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def predicted(run):
    return table(run, "estimates").set_index(["trial", "estimator", "target"])["predicted"].dropna().to_dict()


def test_format_1_loads_reduces_and_takes_a_new_estimator(run):
    stored = predicted(run)
    assert load_results(run).estimates["predicted"].tolist() == pytest.approx(list(stored.values()))
    (run / "results.h5").unlink()
    before = stamps(run, "trials/*/*")
    oodcast("score", run, "--estimator", "fid", "--estimator", "entropy_0.3")
    found, (first,) = predicted(run), [file for file in before if file.name.startswith("scores")]
    assert {key: found[key] for key in stored} == stored
    assert stamps(run, "trials/*/*").items() > before.items()
    assert {name for _, name, _ in found.keys() - stored.keys()} == {"fid", "entropy_0.3"}
    with h5py.File(first) as file:
        ((fingerprint, target),) = [row[:2] for row in file["evaluations"][()].tolist() if row[1] != b"validation"]
        entropy = torch.distributions.Categorical(logits=torch.from_numpy(file[b"logits/" + fingerprint][()])).entropy()
    share = (entropy < 0.3 * torch.tensor(10.0).log()).double().mean().item()
    assert found[first.parent.name, "entropy_0.3", target.decode()] == pytest.approx(share)


@pytest.mark.parametrize("name", ["search", "own", "given"])
def test_format_1_gives_the_tables_that_it_gave(home, name):
    names = ("trials", "alignment", "estimates", "selection")
    before = {each: table(home / name, each) for each in names}
    (home / name / "results.h5").unlink()
    assert "Warning" not in oodcast("reduce", name).stderr
    for each, frame in before.items():
        columns = frame.columns.drop("seconds", errors="ignore")
        pd.testing.assert_frame_equal(table(home / name, each)[columns], frame[columns])


def test_a_search_with_pruned_and_final_trials_is_continued(home):
    before, trials = stamps(home, "search/trials/*/*"), table(home / "search", "trials")
    assert {"done", "pruned"} == set(trials["status"])
    assert "0 to start" in oodcast("run", "search.yaml", "--out", "search").stdout
    assert stamps(home, "search/trials/*/*") == before
    assert list(table(home / "search", "trials")["trial"]) == list(trials["trial"])

    # A poor newcomer is pruned only if the rungs still hold the earlier trials' costs. The decay is now 0.0, not 0.
    more = ["train.lr=0.05,0.00001,0.000001", "search.grid.train.weight_decay=[0.0]"]
    oodcast("run", "search.yaml", *more, "--out", "search")
    now = table(home / "search", "trials")
    assert now["status"][~now["trial"].isin(trials["trial"])].tolist() == ["pruned"] * 2
    assert stamps(home, "search/trials/*/*").items() > before.items()


def test_a_users_model_is_resumed_after_its_file_gained_prose(home):
    before = stamps(home, "own/trials/*/*.h5")
    assert table(home / "own", "trials")["status"].tolist() == ["done", "failed", "pending"]
    (home / "sizes.py").write_text('"""The width of a flat image."""\nINPUTS: int = 192\n')
    oodcast("run", "own.yaml", "--out", "own")
    assert stamps(home, "own/trials/*/*.h5").items() > before.items()
    assert len(list(home.glob("own/trials/*"))) == 3
    assert "resumes at step" in logs(home / "own")
    unbroken = pd.read_csv(home / "unbroken.csv")["train_loss"].tolist()
    assert table(home / "own", "trials")["train_loss"].tolist() == pytest.approx(unbroken, rel=0.01)
    (home / "nets.py").unlink()
    assert load_model(pick("own"))(torch.zeros(1, 3, 8, 8, dtype=torch.uint8)).shape == (1, 10)


def test_trials_of_an_earlier_launch_return_and_take_a_new_target(home):
    before, stored = stamps(home, "given/trials/*/*"), predicted(home / "given")
    both = ["train.lr=0.01,0.02", "data.targets=[mnist_5k:test,optical_digits:test]"]
    oodcast("run", "given.yaml", *both, "--out", "given")
    assert stamps(home, "given/trials/*/*").items() > before.items()
    assert len(list(home.glob("given/trials/*"))) == 4  # Three were there.
    found = predicted(home / "given")
    assert {key: found[key] for key in stored} == stored
    assert "optical_digits" in {target for *_, target in found}

    torch.save({name: value * 2 for name, value in torch.load("start.pt").items()}, "start.pt")
    assert "4 to start" in oodcast("run", "given.yaml", *both, "--out", "given", "--dry-run").stdout


def test_a_folder_that_links_to_a_read_only_run_goes_on(home):
    for link in (file for file in home.glob("linked/**/*") if file.is_symlink()):
        place = home.joinpath(*link.readlink().parts[3:])
        link.unlink()
        link.symlink_to(place)
    plan = json.loads((home / "linked" / "plan.json").read_text())
    plan["plan"]["config"]["store"]["cache"] = str(home / "given" / "cache")
    (home / "linked" / "plan.json").write_text(json.dumps(plan))
    before, stored = stamps(home, "given/**/*"), predicted(home / "linked")
    oodcast("score", "given", "--estimator", "dispersion", "--out", "linked")
    assert stamps(home, "given/**/*") == before
    found = predicted(home / "linked")
    assert {key: found[key] for key in stored} == stored
    assert {name for _, name, _ in found.keys() - stored.keys()} == {"dispersion"}


def test_a_later_format_asks_for_an_upgrade(run):
    (run / "plan.json").write_text(json.dumps({"format": FORMAT + 1}))
    assert "upgrade" in oodcast("status", run, status=2).stderr


def test_a_first_reduce_replaces_format_1s_own_tables_and_keeps_edited_ones(home):
    assert "Warning" not in oodcast("reduce", "search").stderr
    edited = [
        home / "given" / name
        for name in ("tables/trials.csv", "tables/leaderboard.tex", "report.html", "figures/a.pdf")
    ]
    for file in edited:
        file.parent.mkdir(exist_ok=True)
        with file.open("a") as stream:
            stream.write("my note")
    oodcast("reduce", "given")
    assert [file.read_text().endswith("my note") for file in edited] == [True] * 4
    assert {file.name for file in home.glob("given/**/*.oodcast.*")} == {
        "trials.oodcast.csv",
        "leaderboard.oodcast.tex",
        "report.oodcast.html",
    }


def test_a_users_estimates_are_reused_and_runs_of_both_formats_merge(home):
    shutil.copytree(home / "given", home / "untouched")
    oodcast("clean", "given", "--weights")
    before = stamps(home, "given/trials/*/*")
    oodcast("run", "given.yaml", "train.lr=0.02", "search.seeds=1", "--out", "given")
    assert stamps(home, "given/trials/*/*") == before
    rows = {
        info["name"]: info["runnable"] for info in json.loads(Path("given/plan.json").read_text())["plan"]["estimators"]
    }
    assert set(rows) == {"ac", "cot+ts", "gde", "mine"}
    oodcast("score", "given", "--estimator", "mine.py:Mine")
    assert (
        table(home / "given", "estimates")["seconds"].iloc[-1]
        == table(home / "untouched", "estimates")["seconds"].iloc[-1]
    )
    for name in ("given", "untouched"):
        plan = json.loads(Path(name, "plan.json").read_text())
        plan["plan"]["estimators"].pop()
        Path(name, "plan.json").write_text(json.dumps(plan))
    oodcast("reduce", "given", "untouched", "--out", "both")
    assert list(table(home / "both", "estimates")["estimator"]) == ["ac", "cot+ts", "gde"]


def test_a_stored_search_keeps_its_head_and_a_new_one_gets_todays(home):
    reaches = {}
    for folder in ("search", "new"):
        printed = oodcast("run", "search.yaml", "train.lr=0.05,0.02", "search.final=false", "--out", folder)
        assert ("keeps the VP head" in printed.stdout + printed.stderr) == (folder == "search")
        trials = table(home / folder, "trials").query("model == 'kept' and status == 'done'")["trial"]
        heads = [load_model(home / folder / "trials" / trial).net[-1].weight for trial in trials]
        reaches[folder] = {round(4 * head[0].norm().item(), 1) for head in heads}
    assert reaches == {"search": {5.3}, "new": {9.0}}
