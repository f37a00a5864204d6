"""Errors that reach the user as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class BadInput(Exception):
    """The command, a setting or a file is wrong. The exit status is 2."""


class WorkFailed(Exception):
    """The input was sound, but the work could not be done. The exit status is 1."""


def describe(error: BaseException) -> str:
    """The error on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


@contextmanager
def blame(subject: str) -> Iterator[None]:
    """Report whatever goes wrong inside as bad input in `subject`, a key or a file."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:  # Readers and users' own code can raise anything.
        raise BadInput(f"{subject}: {error if type(error) is ValueError else describe(error)}") from error


class Unavailable(Exception):
    """Stored work that a trial needs is gone. It fails the trial, and says nothing of the estimator that asked."""
