"""No command spoils what another has made, or touches a file that oodcast did not write."""

import os
import random
import shutil
import signal
import zipfile
from pathlib import Path

import pytest
import torch

from oodcast import load_model, pick
from tests.helpers import NETS, TINY, oodcast, stamps, start, table, wait_until

pytestmark = pytest.mark.xdist_group("run folder")
SWEEP = [TINY, f"model={NETS}:Net", "train.lr=0.0001,0.05", "estimators=[ac]", "cluster.array_parallelism=1"]
LOGGED = """
import errno, os, signal
from pathlib import Path
from oodcast.estimators import Score

class Logged(Score):
    name = "logged"

    def __init__(self, folder):
        self.folder = Path(folder)

    def fit(self, source):
        source.net.shared("logged", lambda: {"labels": source.labels})

    def score(self, subset):
        with (self.folder / "calls").open("a") as calls:
            calls.write("x")
        if (self.folder / "outage").exists():
            raise OSError(errno.ESTALE, "Stale file handle")
        if (self.folder / "kill").exists() and (self.folder / "calls").stat().st_size == 5:
            os.kill(os.getpid(), signal.SIGKILL)
        return [subset.confidence.mean().item()]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    oodcast("run", *SWEEP, "--out", out := tmp_path_factory.mktemp("finished"))
    return out


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "run"))


@pytest.fixture
def logged(tmp_path):
    (tmp_path / "logged.py").write_text(LOGGED)
    return ["--estimator", f"{tmp_path}/logged.py:Logged", f"options.Logged.folder={tmp_path}"]


def predicted(run, name):
    return table(run, "estimates").query("estimator == @name")["predicted"].tolist()


def test_scoring_some_trials_changes_neither_the_pick_nor_any_status(run):
    before = pick(run)
    oodcast("score", run, "--estimator", "doc", "--only", "train.lr=0.0001")
    assert (pick(run), table(run, "trials")["status"].tolist()) == (before, ["done", "done"])


def test_a_score_that_lacks_the_weights_is_refused_and_changes_nothing(run):
    oodcast("clean", run, "--weights")
    before = stamps(run, "**/*")
    assert "needs the trial's weights" in oodcast("score", run, "--estimator", "fid", status=2).stderr
    assert stamps(run, "**/*") == before


def test_scoring_logits_here_keeps_the_slurm_settings_for_later(run, tmp_path, monkeypatch):
    for name in ("sbatch", "squeue", "sinfo", "scontrol"):
        (tmp_path / name).write_text("#!/bin/sh\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    oodcast("run", *SWEEP, "cluster=slurm", "cluster.partition=long", "--out", run)
    oodcast("score", run, "--estimator", "doc")
    assert "partition=long" in oodcast("score", run, "--estimator", "fid", "--dry-run").stdout


def test_an_error_of_the_machine_is_no_result_and_out_leaves_the_original_alone(run, logged, tmp_path):
    before, ours = stamps(run, "**/*"), tmp_path / "ours"
    (tmp_path / "outage").touch()
    assert "Stale file handle" in oodcast("score", run, *logged, "--out", ours, status=1).stderr
    (tmp_path / "outage").unlink()
    oodcast("score", run, *logged, "--estimator", "ac+reg", "--out", ours)
    assert predicted(ours, "logged") == pytest.approx(predicted(ours, "ac+reg"))
    assert stamps(run, "**/*") == before


def test_a_killed_job_loses_only_the_score_under_way(run, logged, tmp_path):
    (tmp_path / "kill").touch()
    command = ["score", run, *logged, "--estimator", "ac+reg", "--only", "train.lr=0.05"]
    oodcast(*command, status=1)
    oodcast(*command)
    # There are 6 meta-sets, and the target has 30 subsets.
    assert len((tmp_path / "calls").read_text()) == 6 + 30 + 1
    assert predicted(run, "logged")[1] == pytest.approx(predicted(run, "ac+reg")[1])
    assert not list(run.glob("trials/*/*.journal"))


def test_a_moved_run_loads_a_users_model_from_its_own_copy(tmp_path):
    shutil.copy(NETS, tmp_path / "gone.py")
    oodcast("run", TINY, f"model={tmp_path}/gone.py:Net", "--out", tmp_path / "here")
    (tmp_path / "gone.py").unlink()
    trial = pick((tmp_path / "here").rename(tmp_path / "there"))
    torch.testing.assert_close(load_model(trial).net.state_dict(), torch.load(trial / "weights.pt"))


def test_another_sweep_is_refused_and_a_changed_one_warns(run, tmp_path):
    other = shutil.copy(TINY, tmp_path / "other.yaml")
    assert "holds the sweep tiny" in oodcast("run", other, "--out", run, status=2).stderr
    assert "2 trials of the sweep tiny" in oodcast("run", TINY, "--out", run, "--dry-run").stderr


@pytest.mark.parametrize("pattern", ["cache/set-*.pt", "trials/*/weights.pt"])
def test_a_cut_file_is_made_again(run, pattern):
    before = predicted(run, "ac")
    for file in run.glob(pattern):
        os.truncate(file, 10_000)
    more = ["run", *SWEEP, "estimators=[ac,fid]", "--out", run]
    if "weights" in pattern:
        assert "weights.pt is damaged" in oodcast(*more, status=1).stderr
    oodcast(*more)
    assert predicted(run, "ac") == pytest.approx(before, abs=1e-4)


def test_a_users_files_stay_as_they_are(run, tmp_path):
    scratch = (run / "cache").rename(tmp_path / "scratch")
    (run / "cache").symlink_to(scratch)
    (run / "figures").mkdir()
    names = ["tables/final.csv", "tables/trials.csv", "report.html", "figures/losses.pdf", "cache/best.pt"]
    mine = [run / name for name in names] + [pick(run) / name for name in ("best.pt", "scores-mine.h5")]
    for file in mine:
        file.write_text("my own")
    cached = stamps(scratch, "*")
    assert "trials.oodcast.csv" in oodcast("reduce", run, "--pdf").stderr
    oodcast("clean", run, "--weights")
    assert [file.read_text() for file in mine] == ["my own"] * len(mine)
    assert stamps(scratch, "*") == cached

    oodcast("export", run)
    oodcast("export", run)
    with zipfile.ZipFile(run / "export.zip", "a") as archive:
        archive.writestr("notes.txt", "my own")
    assert "is not an export" in oodcast("export", run, status=2).stderr


@pytest.mark.parametrize("seed", range(2))
def test_commands_in_any_order_lose_repeat_and_change_no_finished_work(seed, tmp_path):
    rng, run, sweep = random.Random(seed), tmp_path / "run", [*SWEEP, "search.seeds=3", "train.epochs=12"]
    files, values, trained = {}, {}, set()

    def killed_run():
        command = start("run", *sweep, "--out", run, start_new_session=True)
        count = len(trained) + rng.randint(1, 2)
        wait_until(lambda: command.poll() is not None or len(list(run.glob("trials/*/train.h5"))) >= count)
        if command.poll() is None:
            os.killpg(command.pid, signal.SIGKILL)
        command.communicate()

    steps = {
        "kill": killed_run,
        "run": lambda: oodcast("run", *sweep, "--only", f"seed={rng.randrange(3)}", "--out", run),
        "score": lambda: oodcast("score", run, "--estimator", rng.choice(["doc", "fid"])),
        "clean": lambda: oodcast("clean", run),
        "reduce": lambda: oodcast("reduce", run),
        "finish": lambda: oodcast("run", *sweep, "--out", run),
    }
    order = ["kill", *rng.sample(["kill", "run", "score", "score", "clean", "reduce", "move", "move"], 8), "finish"]
    for place, step in enumerate(order):
        if step == "move":
            run = run.rename(tmp_path / f"run {place}")
        else:
            steps[step]()
        found = {file.relative_to(run): stamp for file, stamp in stamps(run, "trials/*/*.h5").items()}
        assert found.items() >= files.items(), order[: place + 1]
        files, trained = found, {file.parent.name for file in found if file.name == "train.h5"}
        if step not in ("kill", "move", "clean"):
            rows = table(run, "estimates").set_index(["trial", "estimator"])["predicted"].dropna().to_dict()
            assert rows.items() >= values.items(), order[: place + 1]
            values = rows
    assert table(run, "trials")["status"].tolist() == ["done"] * 6
    assert len(list(run.glob("trials/*"))) == 6


def test_a_damaged_score_file_is_made_again_behind_a_later_one(run):
    before, first = predicted(run, "ac"), next(run.glob("trials/*/scores-*"))
    oodcast(*(more := ["run", *SWEEP, "estimators=[ac,doc]", "--out", run]))
    os.truncate(first, 1000)
    oodcast("reduce", run, status=1)
    oodcast(*more)
    assert predicted(run, "ac") == pytest.approx(before, abs=1e-6)


def test_links_to_a_run_that_has_moved_are_named_and_mended(run, tmp_path):
    oodcast("score", run, "--estimator", "doc", "--out", ours := tmp_path / "ours")
    before, moved = predicted(ours, "doc"), run.rename(tmp_path / "moved")
    for command in (["reduce", ours], ["pick", ours], ["run", *SWEEP, "--out", ours]):
        assert "has moved or gone" in oodcast(*command, status=2).stderr
    oodcast("score", moved, "--estimator", "doc", "--out", ours)
    assert predicted(ours, "doc") == before
