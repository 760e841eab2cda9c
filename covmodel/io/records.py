"""Nested dataclasses of arrays and numbers, as .npz files. No pickle is used, and each array has a checksum."""

import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar, get_type_hints
from zipfile import BadZipFile

import numpy as np

from covmodel.core.files import whole_file

Record = TypeVar("Record")

# What reading a damaged .npz, JSON, gzip or text file can raise. The last three come of an altered header in an .npz.
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    BadZipFile,
    zlib.error,
    RuntimeError,
    SyntaxError,
    TokenError,
)


def write_record(path: Path, record: Any) -> None:
    """Save a dataclass in a file that appears whole or not at all."""
    with whole_file(path) as file:
        np.savez(file, allow_pickle=False, **_flatten(record, ""))


def read_record(path: Path, kind: type[Record]) -> Record:
    """Return the dataclass of the type `kind` that `write_record` saved."""
    with open(path, "rb") as file, np.load(file) as arrays:
        return _build(kind, arrays, "")


def _flatten(value: Any, name: str) -> dict[str, Any]:
    """Return the arrays and numbers within a value, each under the path of its fields, such as `.params.bias_t`."""
    if not is_dataclass(value):
        return {name: value}
    arrays = {}
    for field in fields(value):
        arrays.update(_flatten(getattr(value, field.name), f"{name}.{field.name}"))
    return arrays


def _build(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    """Return the value of the type `kind` that `_flatten` put under `name`."""
    if kind in (int, float, str):
        return kind(arrays[name])
    if isinstance(kind, type) and is_dataclass(kind):
        values = {field: _build(hint, arrays, f"{name}.{field}") for field, hint in get_type_hints(kind).items()}
        return kind(**values)
    return arrays[name]
