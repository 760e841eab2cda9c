"""A digest of all that the compiler builds into a function, so that its cached machine code is never stale.

The digest is taken from the code in memory, and not from its files. An upgrade may replace the files under a running
process, which would then save its old code under the digest of the new.
"""

import hashlib
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numba
import numpy as np

# The `repr` of each of these says all about it, and is the same in every process.
PLAIN_VALUES = (int, float, complex, str, bytes, slice, NoneType, type, np.generic, np.dtype, numba.types.Type)


def code_digest(function: Any) -> str:
    """Return a digest of a function, of all functions that it reaches, and of their constants and compiler options."""
    description = "\n".join(_describe(function, seen=set()))
    return hashlib.sha256(description.encode()).hexdigest()


def _describe(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Yield lines that change whenever the value does. A value that compiled code cannot use yields none."""
    if isinstance(value, PLAIN_VALUES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))  # a set's order differs between processes
    elif isinstance(value, dict):
        yield from _describe(tuple(value.items()), seen)
    elif isinstance(value, tuple):
        yield f"tuple of {len(value)} {getattr(value, '_fields', '')}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()} {value.co_names} {value.co_varnames}"
        yield from _describe(value.co_consts, seen)
    elif callable(value):
        yield from _describe_callable(value, seen)


def _describe_callable(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Yield the description of a function, with that of everything that it reads."""
    yield getattr(value, "__name__", "")
    yield from _describe(getattr(value, "targetoptions", None), seen)
    function = inspect.unwrap(value)  # the compiler's decorators keep the Python function that they were given
    if not inspect.isfunction(function) or function in seen:
        return
    seen.add(function)
    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    yield from _describe((function.__code__, function.__defaults__, enclosed), seen)
    for name, named_value in _globals_read(function):
        yield name
        yield from _describe(named_value, seen)


def _globals_read(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yield the globals that a function names, and what it names in modules of its own package."""
    names = sorted(set(_names_in(function.__code__)))
    package = function.__module__.partition(".")[0]
    scopes = [function.__globals__]
    modules_seen = set()
    while scopes:
        scope = scopes.pop()
        for name in names:
            if name not in scope:
                continue
            value = scope[name]
            if not isinstance(value, ModuleType):
                yield name, value
            elif value.__name__.partition(".")[0] == package and value not in modules_seen:
                modules_seen.add(value)
                scopes.append(vars(value))


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of the globals and attributes that some code uses, also in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
