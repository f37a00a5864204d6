"""The record of the tables, figures and pages that oodcast wrote. Any other file of such a name is the user's."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from oodcast.harness.store.files import write_bytes

RECORD = ".written"


def entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]} {name}\n"


class WrittenFiles:
    """Lines are only appended, and before their file is written. So a kill or a second reducer disowns no file."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, folder / RECORD
        self.entries = set(self.record.read_text("utf-8").splitlines(keepends=True) if self.record.exists() else [])

    def names(self) -> set[str]:
        # A record from someone else must not lead out of the folder.
        return {line.partition(" ")[2].strip() for line in self.entries if ".." not in line and " /" not in line}

    def is_ours(self, name: str) -> bool:
        return (file := self.folder / name).is_file() and entry(name, file.read_bytes()) in self.entries

    def note(self, files: Iterable[tuple[str, bytes]]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        new = {entry(name, content) for name, content in files} - self.entries
        with self.record.open("a", encoding="utf-8") as record:
            record.write("".join(new))
        self.entries |= new

    def write(self, name: str, content: bytes) -> str:
        """Give the name that was written, which is `NAME.oodcast.SUFFIX` if the user has a file of that name."""
        # Another reducer may have written the file since this one read the record.
        if (self.folder / name).exists() and not (self.is_ours(name) or WrittenFiles(self.folder).is_ours(name)):
            return self.write(str(Path(name).with_suffix(f".oodcast{Path(name).suffix}")), content)
        self.note([(name, content)])
        write_bytes(self.folder / name, content)
        return name
