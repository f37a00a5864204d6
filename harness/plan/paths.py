"""Paths in settings. A plan holds them absolute, since jobs and later commands start in other folders."""

from pathlib import Path

from oodcast.harness.code import is_user_code


def absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def absolute_code(reference: str) -> str:
    return absolute(reference) if is_user_code(reference) else reference
