"""Nested dataclasses of arrays and numbers, as .npz files. No pickle, and each array has a checksum."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np

from covmodel.core.files import whole_file

Record = TypeVar("Record")


def write_record(path: Path, record: Any) -> None:
    with whole_file(path) as file:
        np.savez(file, allow_pickle=False, **_flatten(record, ""))


def read_record(path: Path, kind: type[Record]) -> Record:
    with open(path, "rb") as file, np.load(file) as arrays:
        return _build(kind, arrays, "")


def _flatten(value: Any, name: str) -> dict[str, Any]:
    if not is_dataclass(value):
        return {name: value}
    parts = (_flatten(getattr(value, field.name), f"{name}.{field.name}") for field in fields(value))
    return {key: array for part in parts for key, array in part.items()}


def _build(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    if kind in (int, float, str):
        return kind(arrays[name])
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return arrays[name]
    return kind(**{key: _build(hint, arrays, f"{name}.{key}") for key, hint in get_type_hints(kind).items()})
