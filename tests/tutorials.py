"""Following a tutorial as its reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.S)


def outline(line):
    """Without what differs between machines: paths, ids, figures, padding, and whether a download was possible."""
    line = re.sub(r"(?<!\S)/\S+", "PATH", line.replace("witness_scratch", "witness"))
    return " ".join(re.sub(r"[0-9a-f]{16}|[+-]?\d[\d.,]*=?", "#", line).split())


def follow(name, folder, prefix=()):
    """Save its files and run its commands. They must succeed, and print each line that the page shows after them."""
    shutil.copytree(DOCS / "tutorials", folder / "docs/tutorials")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables, printed = "", ""
    for file, language, content in BLOCK.findall((DOCS / "tutorials" / f"{name}.md").read_text()):
        if file:
            (folder / file).write_text(content)
        elif language == "sh":
            command = [*prefix, "bash", "-ec", variables + content]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, content + done.stdout + done.stderr
            variables += "".join(re.findall(r"^\w+=.*\n", content, re.M))
            printed = done.stdout
        else:
            missing = set(map(outline, content.splitlines())) - {"...", "", *map(outline, printed.splitlines())}
            assert not missing, printed
