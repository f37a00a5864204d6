"""Hashes, oodcast's own files, and users' own code, which `FILE.py:NAME` refers to."""

import ast
import hashlib
import importlib
import json
import sys
import types
from functools import cache
from pathlib import Path
from typing import Any

import oodcast
from oodcast.harness.syntax import behaviour, without_prose

PACKAGE = Path(oodcast.__file__).parent


def digest(*parts: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


_sources: dict[Path, bytes] = {}
_defined: dict[str, Any] = {}
"""Objects of this process, by the `FILE.py:NAME` of a file that exists only in `_sources`."""


def source(file: Path) -> bytes:
    """A file is read once in a command, so that the code which it hashes is the code which it copies for its jobs."""
    if file not in _sources:
        _sources[file] = file.read_bytes()
    return _sources[file]


def forget_files() -> None:
    """A user's files may be edited between two calls from one Python process."""
    kept = {split_reference(reference)[0] for reference in _defined}
    for file in [file for file in _sources if file not in kept and not file.is_relative_to(PACKAGE)]:
        del _sources[file]


def define_file(file: Path, content: bytes, name: str, value: Any) -> None:
    _sources[file], _defined[f"{file}:{name}"] = content, value


def package_files() -> list[Path]:
    return [
        file
        for pattern in ("*.py", "*/**/*.py", "*/**/*.jinja", "*/**/*.js", "*/**/*.css", "*/**/*.bib")
        for file in sorted(PACKAGE.glob(pattern))
    ]


def is_user_code(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    file, _, name = reference.rpartition(":")
    return Path(file), name


def short_name(reference: str) -> str:
    """A name for tables, without the folders of a `FILE.py:NAME`, or of a model's own folder or file."""
    return Path(reference).name if is_user_code(reference) or ":/" in reference else reference


def user_files(file: Path) -> list[Path]:
    """The file, and the modules and packages beside it that it imports, directly or not."""
    found = [file]
    for current in found:
        for node in ast.walk(without_prose(ast.parse(source(current), current))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for top in {name.partition(".")[0] for name in names} - {"oodcast"}:
                sources = [*file.parent.glob(f"{top}.py"), *sorted(file.parent.glob(f"{top}/**/*.py"))]
                found += [each for each in sources if each not in found]
    return found


def code_version(files: list[Path], name: str) -> str:
    """A hash of what `name` does. The files' place, comments, docstrings and type hints play no part."""
    return digest(name, behaviour([ast.parse(source(file), file) for file in files], name))


def user_version(reference: str) -> str:
    file, name = split_reference(reference)
    return code_version(user_files(file), name)


def load_user_object(reference: str) -> Any:
    if reference in _defined:
        return _defined[reference]
    file, name = split_reference(reference)
    module = _load_module(file, tuple(map(source, user_files(file))))
    if not hasattr(module, name):
        raise ValueError(f"{file} defines no {name!r}")
    return getattr(module, name)


_user_folders: list[Path] = []


@cache
def _load_module(file: Path, contents: tuple[bytes, ...]) -> types.ModuleType:
    """`contents` is that of the file and of the modules that it imports, so an edited file is run again."""
    # A helper of the same name may have come from another folder, or from this one before an edit.
    helpers = {str(folder / each.relative_to(file.parent)) for folder in _user_folders for each in user_files(file)[1:]}
    for name, loaded in list(sys.modules.items()):
        if helpers and getattr(loaded, "__dict__", {}).get("__file__") in helpers:
            del sys.modules[name]
    _user_folders.insert(0, file.parent)
    # Our entries in sys.path end in a slash, so that reordering them moves none of the user's own.
    ours = list(dict.fromkeys(f"{folder}/" for folder in _user_folders))
    sys.path[:] = [place for place in sys.path if place not in ours] + ours
    importlib.invalidate_caches()
    # The name is made up, so that a user's models.py or timm.py replaces no other module.
    module = types.ModuleType(f"oodcast_user_{digest(str(file))}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(contents[0], file, "exec"), module.__dict__)
    return module
