"""Files that appear whole or not at all."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from oodcast.harness.errors import BadInput

FORMAT = 2
"""The version of everything in a run folder. docs/storage.md describes it."""


def draft_of(path: Path) -> Path:
    """A unique name beside `path`, under which to write it."""
    return path.with_name(f".{uuid.uuid4().hex}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file under a unique name, which takes the place of `path` once it is safely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = draft_of(path)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, to_json(content).encode())


def to_json(content: Any) -> str:
    """msgspec's own encoder would write an infinite setting as null, and refuses a path that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(content))


def read_json[Content](path: Path, kind: type[Content]) -> Content:
    return msgspec.convert(json.loads(path.read_bytes()), kind)


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise BadInput(f"{path} has format {version}, and this oodcast reads up to {FORMAT}: upgrade it")


class Damaged(Exception):
    """A stored file cannot be read."""

    def __init__(self, path: Path, cause: BaseException) -> None:
        super().__init__(f"{path} is damaged ({str(cause).splitlines()[0] if str(cause) else 'it ends early'})")
        self.path = path

    def set_aside(self) -> None:
        """Rename the file, so that its work counts as not done. A read-only run stays as it is."""
        if os.access(self.path.parent, os.W_OK) and self.path.exists():
            self.path.replace(self.path.with_name(f"{self.path.name}.damaged"))
            if self.path.name.startswith("scores-"):
                # Later score files hold only additions. Under new names they keep them, and do not mark the trial done.
                for other in list(self.path.parent.glob(f"scores-{'[0-9a-f]' * 16}.h5")):
                    other.rename(other.with_name(f"scores-{uuid.uuid4().hex[:16]}.h5"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to decode as `Damaged`. Errors of the file system say nothing of the file, and pass."""
    path.open("rb").close()
    try:
        yield
    except BadInput, MemoryError:
        raise
    except Exception as error:  # HDF5 and torch raise many kinds on a broken file.
        # torch seeks to before the start of a file that was cut short, which gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise Damaged(path, error) from error
