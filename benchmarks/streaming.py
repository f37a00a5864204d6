"""Peak memory of a sweep on streamed files, at one size and at ten times that: `python -m benchmarks.streaming DIR`."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import PEAK

STREAMED = """
from oodcast.datasets import loading
from oodcast.harness.cli import main
loading.MEMORY_BYTES = 0  # so that sets of a size that is quick to run are streamed
raise SystemExit(main())
"""


def measure(folder: Path, count: int) -> None:
    """A hundred files under many names."""
    for index in range(count):
        file = folder / "images" / str(index % 2) / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        if index < 100:
            Image.fromarray(np.random.default_rng(index).integers(256, size=(32, 32), dtype=np.uint8)).save(file)
        elif not file.exists():
            file.hardlink_to(file.with_name(f"{index % 100}.jpg"))
    (net := folder / "net.py").write_text(
        "from torch import nn\n"
        "def Net(num_classes): return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, num_classes))"
    )
    data = [f"data.source={folder / 'images'}", "data.size=128", "data.validation=0", f"model={net}:Net"]
    sweep = ["run", "folders", *data, "train.steps=20", "search.seeds=1", "estimators=[]", "--out", folder / str(count)]
    for attempt in ("first run", "second run"):
        started = time.monotonic()
        peak = subprocess.check_output([sys.executable, "-c", PEAK, sys.executable, "-c", STREAMED, *sweep], text=True)
        print(f"{count:,} images, {attempt}: {time.monotonic() - started:.0f} s, largest process {peak.strip()}")


if __name__ == "__main__":
    for count in (3000, 30_000):
        measure(Path(sys.argv[1]).resolve(), count)
