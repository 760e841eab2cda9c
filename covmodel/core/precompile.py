"""Compiles a run's kernels on idle cores, when they are not on disk yet. Numba compiles one at a time in a process.

The run compiles each kernel as it first needs it. Meanwhile helper processes work backwards from the end of the list
in `signatures.txt`, and the run finds their kernels on disk. The list only saves time: results never depend on it.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

# A line has a function's module, its name and its argument types. `make signatures` lists them in their order of use.
SIGNATURES = Path(__file__).with_name("signatures.txt")
MAX_HELPERS = 3  # each takes about 300 MB, and 2 s to start, so more would gain little

_lock = threading.Lock()
_n_allowed = 0
_helpers: list[subprocess.Popen[bytes]] = []


@contextmanager
def precompiling(threads: int) -> Iterator[None]:
    """Let helpers compile on all but one of these threads during the block, should the need arise."""
    global _n_allowed
    _n_allowed = min(threads - 1, MAX_HELPERS)
    try:
        yield
    finally:
        with _lock:
            _n_allowed = 0
            while _helpers:
                helper = _helpers.pop()
                helper.kill()
                helper.wait()


def note_missing(function: Callable[..., Any]) -> None:
    """Start the helpers, if they are allowed and this function, whose machine code is not on disk, is on the list."""
    with _lock:
        if _helpers or not _n_allowed or f"{function.__module__} {function.__name__} " not in SIGNATURES.read_text():
            return
        for number in range(_n_allowed):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(number), str(_n_allowed)],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _helpers.append(helper)


def listed_function(line: str) -> tuple[Any, tuple[Any, ...]]:
    """Return the compiled function that a line of the list names, and its argument types."""
    import numba

    module, name, types = line.split(maxsplit=2)
    function = getattr(import_module(module), name)
    return getattr(function, "cpu", function), eval(types, dict(vars(numba.types)))


def _help(number: int, n_helpers: int) -> None:
    for line in SIGNATURES.read_text().splitlines()[::-1][number::n_helpers]:
        with suppress(Exception):  # the line is out of date, and the run will compile what it needs itself
            function, types = listed_function(line)
            function.compile(types)


if __name__ == "__main__":
    _help(*map(int, sys.argv[1:]))
