"""Versions of code, and users' own code, which `FILE.py:NAME` refers to."""

import ast
import hashlib
import json
import sys
import types
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import oodcast

PACKAGE = Path(oodcast.__file__).parent


def digest(*parts: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@cache
def source(file: Path) -> bytes:
    """Read once, so that the code which a command hashes is the code which it copies for its jobs."""
    return file.read_bytes()


@cache
def _without_prose(file: Path) -> str:
    tree = ast.parse(source(file), file)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def code_version(files: Iterable[Path]) -> str:
    """A hash of what the files do. Their place, layout, comments and docstrings play no part."""
    return digest(sorted(map(_without_prose, files)))


def package_version(*patterns: str) -> str:
    """The `code_version` of some of oodcast's own files."""
    return code_version(file for pattern in patterns for file in PACKAGE.glob(pattern))


def package_files() -> list[Path]:
    return [file for pattern in ("*.py", "*/**/*.py", "*/**/*.jinja") for file in sorted(PACKAGE.glob(pattern))]


def is_user_code(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    return Path(file), name


def short_name(reference: str) -> str:
    """A name for tables, without the folders of a `FILE.py:NAME`."""
    return Path(reference).name if is_user_code(reference) else reference


def user_files(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, directly or not."""
    found = [file]
    for current in found:
        for node in ast.walk(ast.parse(source(current), current)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for top in {name.partition(".")[0] for name in names} - {"oodcast"}:
                sources = [*file.parent.glob(f"{top}.py"), *sorted(file.parent.glob(f"{top}/**/*.py"))]
                found += [each for each in sources if each not in found]
    return found


def user_version(reference: str) -> str:
    file, name = split_reference(reference)
    return digest(name, code_version(user_files(file)))


def load_user_object(reference: str) -> Any:
    file, name = split_reference(reference)
    module = _load_module(file)
    if not hasattr(module, name):
        raise ValueError(f"{file} defines no {name!r}")
    return getattr(module, name)


@cache
def _load_module(file: Path) -> types.ModuleType:
    # The name is made up, so that a user's models.py or timm.py replaces no other module.
    module = types.ModuleType(f"oodcast_user_{digest(str(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    sys.path.append(str(file.parent))
    exec(compile(source(file), file, "exec"), module.__dict__)
    return module
