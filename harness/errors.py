"""Errors that reach the user as one message, without a traceback."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """The command, a setting or a file is wrong. The exit status is 2."""


class WorkFailed(Exception):
    """The input was sound, but the work could not be done. The exit status is 1."""


class UnusableGpu(WorkFailed):
    """A job was given a GPU on which torch cannot run."""


def describe(error: BaseException) -> str:
    """The error on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist: the likeliest ones, or else all."""
    names = list(known)
    if close := difflib.get_close_matches(name, names):
        return f"did you mean {' or '.join(close)}?"
    return f"there are: {', '.join(names)}"


@contextmanager
def as_bad_input(subject: str) -> Iterator[None]:
    """Report whatever goes wrong inside as bad input in `subject`, a key or a file."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # Readers and users' own code can raise anything.
        raise BadInput(f"{subject}: {error if type(error) is ValueError else describe(error)}") from error


class Unavailable(Exception):
    """Stored work that a trial needs is gone. It fails the trial, and says nothing of the estimator that asked."""


DEVICE_ERROR = re.compile(r"CUDA error|AcceleratorError|CUBLAS_STATUS|CUDNN_STATUS|cuDNN error|NCCL")
"""These spoil the whole process."""
PASSING_ERROR = re.compile(rf"\[Errno \d+\]|^OSError|MemoryError|can't allocate memory|{DEVICE_ERROR.pattern}")


def is_passing(error: BaseException | None) -> bool:
    """Whether the machine caused the error, so that the same work may succeed later."""
    if error is None:
        return False
    if isinstance(error, OSError | Unavailable) or PASSING_ERROR.search(describe(error)):
        return True
    return is_passing(error.__cause__)


def out_of_range(accuracies: Iterable[float]) -> str:
    """A correction can carry an estimate a little past 0 or 1. One that is far outside is on another scale."""
    for value in accuracies:
        if value < -1 or value > 2:
            return f"it gave {value}, but an accuracy is a fraction from 0 to 1, and not a percentage or a score"
    return ""
