"""`oodcast check` away from Slurm. The parts for a GPU are rehearsed on the CPU."""

import pytest
import torch

from oodcast.harness.api.check.device import against_the_cpu, compared
from oodcast.harness.api.check.speed import speeds
from oodcast.harness.runtime import nets
from oodcast.harness.store.run import Run
from tests.helpers import oodcast


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_with_no_gpu_it_says_what_it_skips(tmp_path):
    assert [line.split()[0] for line in oodcast("check", "--out", tmp_path).stdout.splitlines()[1:]] == ["skipped"] * 2
    assert "FAILED" in oodcast("check", "cluster.gpus_per_node=1", "--out", tmp_path, status=1).stdout
    assert "only keys under cluster" in oodcast("check", "train.lr=1", "--out", tmp_path, status=2).stderr


def test_the_comparison_passes_on_equal_runs_and_fails_if_nothing_is_learnt(tmp_path):
    assert [each.verdict for each in against_the_cpu(tmp_path, ["convolutions"])] == ["passed"] * 4
    run = Run(tmp_path / "fast")
    trial = run.plan().trials[0]
    torch.save(nets.load(run.plan().initial_model(trial)).net.state_dict(), run.trial(trial).weights)
    assert next(compared(run, Run(tmp_path / "cpu"), "fast")).verdict == "FAILED"


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_the_timings_run(tmp_path):
    details = [each.detail for each in speeds(tmp_path, torch.device("cpu"), quick=True)]
    assert [float(detail.split()[0]) > 0 for detail in details] == [True, True]
