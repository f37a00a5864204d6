import json
import os
import shutil
import subprocess

import pytest

from tests.helpers import NETS, TINY, counts, logs, oodcast, skip_without, stamps, table

OWN_NET = [TINY, f"model={NETS}:Net", "cluster.array_parallelism=1"]


def test_a_trial_that_raises_dies_or_runs_out_of_memory_spares_its_pack(tmp_path):
    printed = oodcast("run", *OWN_NET, "model.options.fault=raise,die,memory,none", "--out", tmp_path, status=1).stderr
    assert table(tmp_path, "trials")["status"].tolist() == ["failed", "failed", "failed", "done"]
    for cause in ("RuntimeError: told to raise", "its process died", "can't allocate memory"):
        assert cause in printed
    records = [json.loads(file.read_text()) for file in tmp_path.glob("launches/1/failures/*")]
    assert sum("in misbehave" in record["traceback"] for record in records) == 2
    assert all((tmp_path / group["log"]).exists() for group in counts(tmp_path)["failures"])


def test_repeated_identical_failures_halt_their_model_alone(tmp_path):
    sweep = ["model.options.fault=raise,none", "search.seeds=5", "cluster.max_failures=2"]
    assert "3 failed: not started" in oodcast("run", *OWN_NET, *sweep, "--out", tmp_path, status=1).stderr
    assert logs(tmp_path).count(" starts\n") == 2 + 5
    assert counts(tmp_path).items() >= {"done": 5, "failed": 5}.items()


def test_a_full_disk_is_named_and_costs_no_finished_work(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", tmp_path], capture_output=True).returncode:
        skip_without("the right to mount a small file system")
    try:
        arguments = ["run", TINY, "model.options.width=1024", "search.seeds=5", "--out", tmp_path]
        assert "No space left on device" in oodcast(*arguments, status=1).stderr
        finished = stamps(tmp_path)
        assert 0 < len(finished) < 5
        subprocess.run(["mount", "-o", "remount,size=32m", tmp_path], check=True)
        oodcast(*arguments)
        assert stamps(tmp_path).items() > finished.items()
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_file_system_without_locks_works(tmp_path):
    source = "#include <errno.h>\nint flock(int fd, int operation) { errno = ENOLCK; return -1; }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "nolock.so"], input=source, text=True, check=True
    )
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "nolock.so")}
    assert subprocess.run(["flock", tmp_path, "true"], env=environment, capture_output=True).returncode
    assert "1 done" in oodcast("run", TINY, "estimators=[hess_grad]", "--out", tmp_path / "out", env=environment).stdout
