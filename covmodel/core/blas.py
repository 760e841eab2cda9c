"""Keeps BLAS on one thread while covmodel works, and then gives the caller's setting back.

Blocks supply the parallelism, and BLAS threads on top of them would fight for the same cores.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401 (loads the BLAS that is to be found)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    """Return the libraries that have threads. To search for them takes milliseconds, so it is done once."""
    return ThreadpoolController()


class _SharedLimit:
    """The limit is the whole process's, so the first thread to need it notes the setting and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._first_limit: Any = None

    def acquire(self) -> None:
        with self._lock:
            limit = _libraries().limit(limits=1)  # each time, because OpenMP has a setting for each thread
            if self._n_holders == 0:
                self._first_limit = limit
            self._n_holders += 1

    def release(self) -> None:
        with self._lock:
            self._n_holders -= 1
            if self._n_holders == 0:
                self._first_limit.restore_original_limits()


_limit = _SharedLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread during the block. Such blocks may nest, and may overlap in several threads."""
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()
