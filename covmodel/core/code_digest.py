"""A digest of all that the compiler builds into a function, so that its cached machine code is never stale."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

PLAIN_VALUES = (bool, int, float, str, bytes, tuple, type(None), np.generic)


def code_digest(function: Callable[..., Any]) -> str:
    """Return a digest of a function's file, the files of all functions that it reaches, and the constants they read."""
    digest = hashlib.sha256()
    waiting = [function]
    seen = {function}
    while waiting:
        current = waiting.pop()
        digest.update(_file_digest(current.__code__.co_filename))
        for name, value in _names_read(current):
            # The compiler's decorators keep the Python function that they were given.
            plain = inspect.unwrap(value) if callable(value) else value
            if inspect.isfunction(plain) and plain not in seen:
                seen.add(plain)
                waiting.append(plain)
            elif isinstance(plain, np.ndarray):
                digest.update(repr((name, plain.dtype, plain.shape)).encode() + plain.tobytes())
            elif isinstance(plain, PLAIN_VALUES):
                digest.update(repr((name, plain)).encode())
    return digest.hexdigest()


def _names_read(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """Yield the globals that a function names, and what it names in modules of its own package."""
    names = sorted(set(_names_in(function.__code__)))
    scope = function.__globals__
    package = scope["__name__"].partition(".")[0]
    for name in filter(scope.__contains__, names):
        value = scope[name]
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            yield from ((inner, vars(value)[inner]) for inner in names if inner in vars(value))
        else:
            yield name, value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
