"""All the speed benchmarks that need only a CPU: `python -m benchmarks`."""

import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as scratch:
    for name, *arguments in (
        ["training"],
        ["command"],
        ["scores"],
        ["overheads"],
        ["wide"],
        ["reduce", scratch, "5000"],
    ):
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
