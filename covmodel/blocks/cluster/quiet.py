"""Keeps Dask's own log out of the user's terminal."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

NOISY_LOGGERS = ("distributed", "distributed.client", "tornado.application", "tornado.general")

_lock = threading.Lock()
# Each open block adds the levels that it found, so the first entry holds the user's own.
_found_levels: list[dict[logging.Logger, int]] = []


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Silence Dask's loggers during the block. Such blocks may overlap, and end in any order.

    The loggers print a traceback for each broken connection. Whatever matters reaches the driver as an exception.
    """
    loggers = [logging.getLogger(name) for name in NOISY_LOGGERS]
    with _lock:
        _found_levels.append({logger: logger.level for logger in loggers})
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        with _lock:
            for logger, level in _found_levels.pop().items():
                logger.setLevel(level)
