"""Keeps BLAS on one thread while covmodel works, and then gives the caller's setting back.

Blocks supply the parallelism, and BLAS threads on top of them would fight for the same cores.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy  # noqa: F401 (loads the BLAS that is to be found)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    """Return the libraries that have threads. To search for them takes milliseconds, so it is done once."""
    return ThreadpoolController()


def _taking_turn() -> AbstractContextManager[Any]:
    """Return a context in which to change the setting, so that another thread may change it afterwards.

    From version 3.8, threadpoolctl ignores all threads but the first that sets OpenBLAS, until that thread leaves one
    of its contexts. This context holds no library, so to leave it restores nothing.
    """
    return _libraries().select(user_api=[]).limit()


class _SharedLimit:
    """The limit is the whole process's, so the first thread to need it notes the setting and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._first_limit: Any = None
        self._limited_threads: set[int] = set()  # a BLAS that is built on OpenMP has a setting for each thread

    def acquire(self) -> None:
        """Set the limit, unless this thread has set it and it still holds."""
        thread = threading.get_ident()
        with self._lock:
            if thread not in self._limited_threads:
                with _taking_turn():
                    limit = _libraries().limit(limits=1)
                self._limited_threads.add(thread)
                if self._n_holders == 0:
                    self._first_limit = limit
            self._n_holders += 1

    def release(self) -> None:
        """Restore the setting, unless the limit has other holders."""
        with self._lock:
            self._n_holders -= 1
            if self._n_holders == 0:
                self._limited_threads.clear()
                with _taking_turn():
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
