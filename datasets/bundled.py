"""Data files that come inside other packages."""

from importlib.util import find_spec
from pathlib import Path


def bundled(package: str, file: str) -> Path:
    """Found without importing the package, which for these takes far longer than reading the file."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ValueError(f"{package} is not installed")
    return Path(spec.origin).parent / file
