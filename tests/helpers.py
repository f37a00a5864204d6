"""Running the real command on a sweep that takes a second or two."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from oodcast.harness.cli import main

OODCAST = [sys.executable, "-m", "oodcast"]
TINY = str(Path(__file__).with_name("tiny.yaml"))
NETS = Path(__file__).with_name("nets.py")


def oodcast(*arguments, status=0, prefix=(), **options):
    """The command itself runs in this process where it can, which spares importing torch. Its jobs never do."""
    if prefix or options:
        done = subprocess.run([*prefix, *OODCAST, *map(str, arguments)], capture_output=True, text=True, **options)
    else:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            done = subprocess.CompletedProcess(
                arguments, main(list(map(str, arguments))), out.getvalue(), err.getvalue()
            )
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


def write_folders(root, images, labels, suffix="png"):
    """Class folders from n x height x width pixels."""
    for index, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / str(label) / f"{index}.{suffix}")
    return root


def digit_arrays(start, stop, noise=0):
    """Real 8 x 8 digits, with their classes in words."""
    digits, names = (
        load_digits(),
        np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]),
    )
    pixels = digits.images[start:stop] * 15 + np.random.default_rng(start).normal(0, noise, (stop - start, 8, 8))
    return pixels.clip(0, 255).astype(np.uint8), names[digits.target[start:stop]]


def call_in(module, function, *arguments):
    """For a worker process, which alone may import that module."""
    return getattr(import_module(module), function)(*arguments)
