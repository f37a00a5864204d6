"""A real two-node Slurm cluster, in namespaces of its own that have only loopback. It has no sacct."""

import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

from oodcast.harness.spec.settings import ClusterConfig
from oodcast.harness.status.launches import Launch
from tests.helpers import NETS, TINY, counts, logs, oodcast, skip_without, stamps, start, table, wait_until, weights
from tests.tutorials import follow

SCRIPT = Path(__file__).with_name("slurm-local.sh")
pytestmark = pytest.mark.xdist_group("slurm")
NOTED = """
import os
from oodcast.estimators import Score

class Noted(Score):
    needs = ("net",)

    def score(self, subset):
        with open({notes!r}, "a") as notes:
            print(os.environ.get("SLURM_JOB_ID"), file=notes)
        return [subset.entropy.mean().item()]
"""


class Cluster:
    def __init__(self, **settings):
        if os.geteuid() or not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin"):
            skip_without("Slurm and root")
        self.folder = tempfile.mkdtemp(prefix="slurm", dir="/tmp")  # short, because it holds sockets
        self.prefix = ["bash", SCRIPT, "exec", self.folder]
        subprocess.run(["bash", SCRIPT, "start", self.folder], env=os.environ | settings, check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run(["bash", SCRIPT, "stop", self.folder], check=True)
        shutil.rmtree(self.folder)

    def shell(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, check=True).stdout

    def oodcast(self, *arguments, **options):
        return oodcast(*arguments, prefix=self.prefix, **options)

    def run(self, *arguments, **options):
        return self.oodcast("run", TINY, "cluster=slurm", *arguments, **options)

    def counts(self, out):
        return counts(out, prefix=self.prefix)

    def jobs(self, *filters):
        return self.shell("squeue", "-hr", "-o%i", *filters).split()

    def drain(self):
        """Wait for the queue to empty, sparing requeued jobs Slurm's two-minute delay."""

        def empty():
            for line in self.shell("squeue", "-hr", "-tPD", "-o%i %r").splitlines():
                if line.endswith("BeginTime"):
                    time.sleep(2)  # A job released sooner has its credential revoked.
                    self.shell("scontrol", "update", f"job={line.split()[0]}", "StartTime=now")
            time.sleep(0.5)
            return not self.jobs()

        wait_until(empty)


@pytest.fixture(scope="module")
def slurm():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def gate(tmp_path):
    """While this file exists, the sweep of `gated` trains slowly."""
    (file := tmp_path / "gate").touch()
    return file


def gated(gate):
    return [f"model={NETS}:Net", f"model.options.gate={gate}", "train.epochs=100"]


def reached(gate):
    return sorted(file.name.split(".")[1] for file in gate.parent.glob("*.reached"))


def test_an_array_returns_at_once_is_never_doubled_and_reduces_itself(slurm, gate, tmp_path):
    out = tmp_path / "a run é"
    arguments = ["run", TINY, "cluster=slurm", *gated(gate), "search.seeds=5", "cluster.pack_size=3", "--out", out]
    printed = [command.communicate()[0] for command in [start(*arguments, prefix=slurm.prefix) for _ in range(2)]]
    assert sorted("Submitted 5 trials in 2 jobs" in text for text in printed) == [False, True]
    assert len(slurm.jobs()) == 2 + 1
    wait_until(lambda: reached(gate) == ["0", "1"])  # Two jobs on one node keep the GPUs that Slurm gave them.
    (stale := tmp_path / "sacct").write_text("#!/bin/sh\necho 'JobID|State'; echo '1_0|FAILED'")
    stale.chmod(0o755)
    misled = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SQUEUE_STATES": "PENDING"}
    assert counts(out, prefix=slurm.prefix, env=misled).items() >= {"running": 2, "pending": 3}.items()
    gate.unlink()
    slurm.drain()
    assert table(out, "trials")["status"].tolist() == ["done"] * 5
    assert logs(out).count(" starts\n") == 5


@pytest.mark.parametrize("how", ["preemption", "time limit"])
def test_a_two_node_trial_is_requeued_and_resumes_bit_for_bit(slurm, gate, tmp_path, how):
    out, sweep = tmp_path / "out", [*gated(gate), "cluster.nodes=2", "estimators=[hess_grad]"]
    slurm.run(*sweep, "--out", out)
    wait_until(lambda: reached(gate))
    if how == "preemption":
        slurm.shell("sbatch", "-purgent", "-N2", "--exclusive", "-o/dev/null", "--wrap=sleep 1")
    else:
        slurm.shell("scancel", "--signal=USR2", *slurm.jobs("-tR"))
    wait_until(lambda: "BeginTime" in slurm.shell("squeue", "-h", "-tPD", "-o%r"))
    assert slurm.counts(out).items() >= {"pending": 1, "failed": 0}.items()
    gate.unlink()
    slurm.drain()
    assert "resumes at step" in logs(out)
    assert table(out, "trials")[["status", "ranks"]].to_numpy().tolist() == [["done", 2]]
    if how == "preemption":
        slurm.run(*sweep, "--wait", "--out", tmp_path / "whole")
        torch.testing.assert_close(weights(out), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_a_killed_job_is_reported_and_retried_and_cancel_spares_other_jobs(slurm, gate, tmp_path):
    # With one CPU each, both jobs fit on one node, where their GPUs tell them apart.
    sweep = [*gated(gate), "search.seeds=2", "cluster.cpus_per_task=1", "--out", tmp_path]
    other = slurm.shell("sbatch", "--parsable", "-Joodcast", "-o/dev/null", "--wrap=sleep 600").strip()
    slurm.run(*sweep)
    wait_until(lambda: len(reached(gate)) == 2)
    slurm.shell("scancel", "--signal=KILL", next(job for job in slurm.jobs("-tR") if job != other))
    wait_until(lambda: slurm.counts(tmp_path)["failed"] == 1)
    assert "_log.out" in slurm.oodcast("status", tmp_path).stdout
    assert "Submitted 1 trials" in slurm.run(*sweep).stdout
    slurm.oodcast("cancel", tmp_path)
    assert slurm.jobs() == [other]
    assert slurm.counts(tmp_path)["pending"] == 2
    slurm.shell("scancel", other)


def test_a_rank_that_raises_ends_its_job_as_failed(slurm, tmp_path):
    fault = [f"model={NETS}:Net", "model.options.fault=raise", "model.options.rank=1", "cluster.nodes=2"]
    assert "told to raise" in slurm.run(*fault, "--wait", "--out", tmp_path, status=1).stderr
    job = next(tmp_path.glob("launches/1/logs/*_1_log.out")).name.partition("_")[0]
    assert "JobState=FAILED" in slurm.shell("scontrol", "show", "job", job)


def test_hydras_own_launcher_hides_no_failure_of_rank_1(slurm, tmp_path):
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.tasks_per_node=2", "out=out"]
    data = ["data.per_class=20", "data.size=8", "data.corruptions=[]", "train.epochs=4", "estimators=[]"]
    net = [f"model={NETS}:Net", "+model.options={width:8,depth:1,rank:1}", "+model.options.fault=none,raise"]
    slurm.oodcast("train", "-m", *launcher, *data, *net, cwd=tmp_path, status=1)
    assert len(stamps(tmp_path / "out")) == 1
    assert any("told to raise" in log.read_text() for log in tmp_path.rglob("*_1_log.err"))


def test_a_setting_that_slurm_refuses_is_bad_input_and_leaves_nothing_queued(slurm, tmp_path):
    assert "invalid partition" in slurm.run("cluster.partition=nowhere", "--out", tmp_path, status=2).stderr
    assert slurm.counts(tmp_path)["pending"] == 1


def test_tight_site_limits_on_a_cluster_without_gpus(tmp_path):
    if not shutil.which("mariadb-admin"):
        skip_without("slurmdbd and MariaDB")
    with Cluster(ACCT="1", MAX_ARRAY="5", GPUS="0") as tight:
        tight.shell("sacctmgr", "-i", "modify", "user", "root", "set", "MaxSubmitJobs=4")
        printed = tight.run("search.seeds=30", "cluster.pack_size=1", "--wait", "--out", tmp_path).stdout
    assert "Submitted 30 trials in 3 jobs" in printed
    assert "30 trials: 30 done" in printed
    assert logs(tmp_path).count(" starts\n") == 30


def test_a_job_that_cannot_use_its_gpu_fails_and_names_the_remedy(slurm, tmp_path):
    (driver := tmp_path / "nvidia-smi").touch(0o755)
    sweep = [
        "search.seeds=2",
        "cluster.max_failures=2",
        "cluster.pack_size=2",
        f"cluster.setup=['export PATH={driver.parent}:$PATH']",
    ]
    slurm.run(*sweep, "--out", tmp_path / "out")
    slurm.drain()
    assert slurm.counts(tmp_path / "out")["failed"] == 2
    assert "cannot use the GPU" in slurm.oodcast("status", tmp_path / "out").stdout
    assert not stamps(tmp_path / "out")
    assert not Launch(tmp_path / "out/launches/1").halted_models()  # The model would go on on other nodes.


@pytest.mark.parametrize("settings", [["gres=gpu:2"], ["gpus_per_task=1", "tasks_per_node=2"]])
def test_each_gpu_gets_a_rank_with_its_share_of_the_cpus_and_sight_of_the_others(slurm, gate, tmp_path, settings):
    slurm.run(*gated(gate), *(f"cluster.{each}" for each in settings), "--out", tmp_path / "out")
    wait_until(lambda: reached(gate))
    assert set(reached(gate)) == {"0,1"}
    gate.unlink()
    slurm.drain()
    assert "rank 1 of 2 on cpu, 2 threads" in logs(tmp_path / "out")


def test_a_job_that_ends_within_its_grace_time_is_requeued(gate, tmp_path):
    # The second line replaces preempt_send_user_signal, so that the job gets SIGTERM alone, as by default.
    settings = "PartitionName=spare Nodes=ALL PriorityTier=0 GraceTime=60\nSlurmctldParameters=idle_on_node_suspend"
    with Cluster(NODES="1", EXTRA_CONF=settings) as cluster:
        cluster.run(*gated(gate), "cluster.partition=spare", "--out", tmp_path / "out")
        wait_until(lambda: reached(gate))
        cluster.shell("sbatch", "-purgent", "--exclusive", "-o/dev/null", "--wrap=sleep 1")
        wait_until(lambda: "BeginTime" in cluster.shell("squeue", "-h", "-tPD", "-o%r"), 50)
        gate.unlink()
        cluster.drain()
        assert "resumes at step" in logs(tmp_path / "out")
        assert cluster.counts(tmp_path / "out")["done"] == 1


def test_costly_scores_are_spread_over_jobs_with_no_piece_done_twice(slurm, tmp_path):
    (tmp_path / "noted.py").write_text(NOTED.format(notes=str(tmp_path / "notes")))
    sweep = [f"estimators=[ac,hess_grad,projnorm,{tmp_path}/noted.py:Noted]", "data.target_images=200"]
    slurm.run(*sweep, "cluster.scoring_jobs=2", "store.weights=false", "--wait", "--out", tmp_path / "spread")
    # There are 6 meta-sets, and the target has 4 subsets.
    assert sorted(Counter((tmp_path / "notes").read_text().split()).values()) == [5, 5]
    assert not list(tmp_path.glob("spread/trials/*/*.journal"))
    oodcast("run", TINY, *sweep, "--out", tmp_path / "whole")
    spread, whole = (table(tmp_path / out, "estimates")["predicted"].tolist() for out in ("spread", "whole"))
    assert spread == pytest.approx(whole, abs=1e-3)


def test_a_share_on_a_bad_node_fails_no_trial(slurm, tmp_path):
    (tmp_path / "nvidia-smi").touch(0o755)
    setup = f"""cluster.setup=['test "$SLURM_ARRAY_TASK_ID" = 1 && export PATH={tmp_path}:$PATH']"""
    slurm.run("estimators=[projnorm]", "cluster.scoring_jobs=2", setup, "--wait", "--out", tmp_path / "out")
    assert "cannot use the GPU" in logs(tmp_path / "out")
    assert table(tmp_path / "out", "estimates")["predicted"].notna().tolist() == [True]


def test_the_tutorial_on_a_sweep(slurm, tmp_path):
    follow("sweep-on-slurm", tmp_path, slurm.prefix)
    assert table(tmp_path / "runs/mine", "trials")["status"].tolist() == ["done"] * 6


def test_the_check_of_a_cluster_passes_with_gloo(slurm, tmp_path):
    command = ["check", "cluster=slurm", "cluster.cpus_per_task=1", "--quick", "--out", tmp_path]
    verdicts = [line.split()[0] for line in slurm.oodcast(*command).stdout.splitlines()[1:]]
    assert verdicts == ["passed", "measured", "passed", "passed", "skipped"]
    assert not slurm.jobs()


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [("gpu", 1), ("gpu:4", 4), ("gpu:a100", 1), ("gpu:2080ti:2,tmp:9", 2), ("gpumem:4", 0), ("tmp:9", 0)],
)
def test_gres_is_counted(gres, gpus):
    assert ClusterConfig(gres=gres).gpus == gpus
