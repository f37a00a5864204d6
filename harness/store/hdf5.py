"""Write-once HDF5 files, and tables in them."""

import hashlib
import io
import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import oodcast
from oodcast.harness.code import package_files, source
from oodcast.harness.store.files import FORMAT, check_format, reading, write_bytes

type Table = NDArray[np.void]
"""A structured array, with text as UTF-8 bytes."""


@cache
def _versions() -> str:
    packages = {name: version(name) for name in ("torch", "timm", "numpy", "scipy", "h5py")}
    code = hashlib.sha256(b"".join(map(source, package_files()))).hexdigest()[:16]
    return json.dumps(
        {
            "oodcast": oodcast.__version__,
            "oodcast_code": code,
            "python": platform.python_version(),
            **packages,
        }
    )


@contextmanager
def create(path: Path) -> Iterator[h5py.File]:
    """Built in memory, so that HDF5 never locks a file or meets a full disk."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=FORMAT, versions=_versions())
        yield file
    write_bytes(path, buffer.getbuffer())


@contextmanager
def read(path: Path) -> Iterator[h5py.File]:
    with reading(path), h5py.File(path, "r", locking=False) as file:
        check_format(file.attrs["format"], path)
        yield file


def table_of_columns(columns: Mapping[str, NDArray[Any]]) -> Table:
    encoded = [np.strings.encode(c, "utf-8") if c.dtype.kind == "U" else c for c in columns.values()]
    table = np.empty(len(encoded[0]), [(name, column.dtype) for name, column in zip(columns, encoded, strict=True)])
    for name, column in zip(columns, encoded, strict=True):
        table[name] = column
    return table


def table_of_rows(kind: type, rows: Sequence[Any]) -> Table:
    """The rows are instances of `kind`, a named tuple of str, int, float and bool."""
    return table_of_columns(
        {
            name: np.array([getattr(row, name) for row in rows], dtype=each)
            for name, each in kind.__annotations__.items()
        }
    )


def with_columns_of(kind: Any, table: Table) -> Table:
    """Columns go by name. One that `kind` lacks is dropped, and one that the table lacks takes its default."""
    names = table.dtype.names or ()
    if names == kind._fields:
        return table
    return table_of_columns(
        {
            name: table[name] if name in names else np.full(len(table), kind._field_defaults[name])
            for name in kind._fields
        }
    )


def rows_of_table[Row](kind: type[Row], table: Table) -> list[Row]:
    rows = with_columns_of(kind, table).tolist()
    return [kind(*(cell.decode() if isinstance(cell, bytes) else cell for cell in row)) for row in rows]
