"""Keeps Dask's own log out of the user's terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

NOISY_LOGGERS = ("distributed", "distributed.client", "tornado.application", "tornado.general")


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Silence Dask's loggers during the block.

    They print a traceback for each broken connection. Whatever matters reaches the driver as an exception.
    """
    loggers = [logging.getLogger(name) for name in NOISY_LOGGERS]
    earlier_levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in earlier_levels.items():
            logger.setLevel(level)
