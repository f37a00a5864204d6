"""Whatever happens to a run, running it again does what is left and no more."""

import os
import signal
from functools import partial

import psutil
import pytest
import torch

from tests.helpers import NETS, TINY, counts, logs, oodcast, stamps, start, table, wait_until, weights, without_timings

SWEEP = [TINY, "train.lr=0.02,0.1", "search.seeds=3", "train.epochs=30", "estimators=[ac,hess_grad]"]


def jobs_of(command):
    return psutil.Process(command.pid).children(recursive=True)


def gone(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


def test_killed_at_any_stage_a_run_ends_with_the_tables_of_an_unbroken_one(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    oodcast("run", *SWEEP, "--out", whole)
    arguments, finished = ["run", *SWEEP, "store.checkpoint_seconds=0.05", "--out", broken], {}
    moments = [
        ("launches/*/claim.json", 1),
        ("trials/*/resume.pt", 1),
        ("trials/*/train.h5", 2),
        ("trials/*/scores*", 4),
    ]
    for index, (pattern, count) in enumerate(moments):
        command = start(*arguments, start_new_session=True)
        wait_until(lambda pattern=pattern, count=count: len(list(broken.glob(pattern))) >= count)
        jobs = jobs_of(command)
        # In turn the whole process group, and the command alone, whose jobs must then end by themselves.
        (os.kill if index % 2 else os.killpg)(command.pid, signal.SIGKILL)
        command.communicate()
        wait_until(lambda jobs=jobs: gone(jobs))
        finished = stamps(broken, "trials/*/*.h5") | finished
    assert counts(broken)["running"] == 0
    oodcast(*arguments)
    assert without_timings(broken) == without_timings(whole)
    assert stamps(broken, "trials/*/*.h5").items() >= finished.items()


def test_a_new_target_or_estimator_trains_nothing_and_gives_what_a_fresh_run_gives(tmp_path):
    grown, fresh = tmp_path / "grown", tmp_path / "fresh"
    more = ["data.targets=[optical_digits:test,mnist_5k:test]", "estimators=[ac,hess_grad,cot,fid]", "search.seeds=2"]
    oodcast("run", TINY, "estimators=[ac,hess_grad]", "search.seeds=2", "--only", "seed=1", "--out", grown)
    first = stamps(grown, "trials/*/*")
    assert table(grown, "trials")["status"].tolist() == ["pending", "done"]
    assert "Freed" in oodcast("clean", grown).stdout
    assert not list(grown.glob("cache/*"))
    oodcast("run", TINY, *more, "--out", grown)
    oodcast("run", TINY, *more, "--out", fresh)
    assert stamps(grown, "trials/*/*").items() > first.items()
    assert without_timings(grown) == without_timings(fresh)

    oodcast("clean", grown, "--weights")
    others = "estimators=[ac,doc,hess_grad,hess_grad_unit]"
    assert "needs the trial's weights" in oodcast("run", TINY, *more, others, "--out", grown, status=1).stderr
    assert table(grown, "alignment").equals(table(fresh, "alignment"))
    oodcast("run", TINY, *more, "estimators=[ac,doc]", "--out", grown)


def test_ctrl_c_stops_the_jobs_and_the_trial_resumes_bit_for_bit(tmp_path):
    gate, out = tmp_path / "gate", tmp_path / "out"
    sweep = [TINY, f"model={NETS}:Net", f"model.options.gate={gate}", "train.epochs=40"]
    gate.touch()
    # A suite that was started in the background would pass on its deafness to Ctrl-C.
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = start("run", *sweep, "--out", out, start_new_session=True, preexec_fn=hears)
    wait_until(lambda: list(tmp_path.glob("*.reached")))
    jobs = jobs_of(command)
    os.killpg(command.pid, signal.SIGINT)
    assert "interrupted" in command.communicate()[0]
    wait_until(lambda: gone(jobs), seconds=5)
    assert counts(out).items() >= {"pending": 1, "failed": 0}.items()
    gate.unlink()
    oodcast("run", *sweep, "--out", out)
    oodcast("run", *sweep, "--out", tmp_path / "whole")
    assert "resumes at step" in logs(out)
    torch.testing.assert_close(weights(out), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_two_terminals_at_once_double_nothing(tmp_path):
    commands = [start("run", TINY, "search.seeds=4", "--out", tmp_path) for _ in range(2)]
    assert ["4 trials: 4 done" in command.communicate()[0] for command in commands] == [True, True]
    assert logs(tmp_path).count(" starts\n") == 4


def test_jobs_run_the_code_as_it_was_when_they_were_submitted(tmp_path):
    (net := tmp_path / "net.py").write_text(NETS.read_text())
    command = start("run", TINY, f"model={net}:Net", "--out", tmp_path / "out")
    wait_until((tmp_path / "out" / "plan.json").exists)
    net.write_text("raise SystemExit('edited')")
    assert "1 trial: 1 done" in command.communicate()[0]


def test_cancel_ends_a_local_run(tmp_path):
    (gate := tmp_path / "gate").touch()
    command = start(
        "run", TINY, f"model={NETS}:Net", f"model.options.gate={gate}", "train.epochs=999", "--out", tmp_path
    )
    wait_until(lambda: list(tmp_path.glob("*.reached")))
    assert counts(tmp_path)["running"] == 1
    oodcast("clean", tmp_path, status=2)
    oodcast("cancel", tmp_path)
    assert "1 pending" in command.communicate()[0]
    assert command.returncode == 1


def test_damaged_files_are_named_and_cost_only_their_own_work(tmp_path):
    arguments = ["run", TINY, "search.seeds=3", "estimators=[ac]", "--out", tmp_path]
    oodcast(*arguments)
    before, (first, second, third) = without_timings(tmp_path), sorted(tmp_path.glob("trials/*"))
    damaged = [first / "train.h5", *second.glob("scores-*")]
    for file in damaged:
        file.write_bytes(file.read_bytes()[:1500])
    kept = stamps(second, "train.h5") | stamps(third, "*")
    complaint = oodcast("reduce", tmp_path, status=1).stderr
    assert [f"{file} is damaged" in complaint for file in damaged] == [True, True]
    oodcast(*arguments)
    assert without_timings(tmp_path) == before
    assert stamps(tmp_path, "trials/*/*").items() > kept.items()


@pytest.mark.parametrize("command", ["status", "reduce", "cancel", "clean"])
def test_a_folder_that_is_no_run_is_bad_input(tmp_path, command):
    assert "not a run folder" in oodcast(command, tmp_path, status=2).stderr


def test_a_trial_is_the_same_alone_and_after_a_diverging_neighbour_and_precision_moves_no_correlation(tmp_path):
    sweep = ["run", TINY, "model=vp_mlp", "cluster.array_parallelism=1", "cluster.cpus_per_task=1"]
    oodcast(*sweep, "train.lr=0.03", "--out", tmp_path / "alone")
    grid = ["train.lr=1e30,1e-4,1e-3,0.01,0.03,0.1", "train.precision=float32,bfloat16"]
    oodcast(*sweep, *grid, "data.targets=[mnist_5k:test]", "--out", tmp_path / "packed")
    ((name, alone),) = weights(tmp_path / "alone").items()
    torch.testing.assert_close(weights(tmp_path / "packed")[name], alone, atol=0, rtol=0)
    trials = table(tmp_path / "packed", "trials")
    assert trials["status"].tolist() == ["diverged"] * 2 + ["done"] * 10
    cells = table(tmp_path / "packed", "evaluations").merge(trials[["trial", "train.precision"]])
    half, full = (each["train_loss"].corr(each["loss"]) for _, each in cells.groupby("train.precision"))
    assert half == pytest.approx(full, abs=0.01)
