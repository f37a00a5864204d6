"""Running the real command on a sweep that takes a second or two."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch

OODCAST = [sys.executable, "-m", "oodcast"]
TINY = str(Path(__file__).with_name("tiny.yaml"))
NETS = Path(__file__).with_name("nets.py")


def oodcast(*arguments, status=0, prefix=(), **options):
    done = subprocess.run([*prefix, *OODCAST, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def start(*arguments, prefix=(), **options):
    command = [*prefix, *OODCAST, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def counts(out, **options):
    return json.loads(oodcast("status", out, "--json", **options).stdout)


def table(out, name):
    return pd.read_csv(out / "tables" / f"{name}.csv", dtype={"trial": str})


def without_timings(out):
    frames = {name: table(out, name) for name in ("trials", "alignment", "estimates", "leaderboard")}
    return {name: frame.drop(columns=frame.filter(like="seconds")).to_csv() for name, frame in frames.items()}


def stamps(out, pattern="trials/*/train.h5"):
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in out.glob(pattern)}


def weights(out):
    return {file.parent.name: torch.load(file) for file in out.glob("trials/*/weights.pt")}


def logs(out):
    return "".join(file.read_text() for file in out.glob("launches/*/logs/*.out"))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def skip_without(what):
    """CI installs everything, so there a missing tool is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
