"""The log of a run. Messages go to Python's `logging` as usual, and into the run's own log whatever its settings."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from io import StringIO
from typing import Any

LOG_FORMAT = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s")

logging.getLogger("covmodel").addHandler(logging.NullHandler())  # or Python would print warnings a second time


class RunLog(logging.StreamHandler):
    """Keeps one run's messages until its folder is written."""

    def __init__(self) -> None:
        super().__init__(StringIO())
        self.setFormatter(LOG_FORMAT)

    @classmethod
    def current_or_new(cls) -> "RunLog":
        """Return the log that is recording, so that a command and its workspace share one."""
        return _recording.get() or cls()

    @property
    def text(self) -> str:
        """All messages so far."""
        return self.stream.getvalue()

    @contextmanager
    def recording(self) -> Iterator["RunLog"]:
        """Take this thread's messages during the block. Another thread's are of another run, and other patients."""
        token = _recording.set(self)
        try:
            yield self
        finally:
            _recording.reset(token)


_recording: ContextVar[RunLog | None] = ContextVar("recording", default=None)


class _RunLogger(logging.LoggerAdapter):
    """Feeds the run's log directly. Lowering the logger's level to reach it would flood the caller's own handlers."""

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        """Give a message to the run's log, and to `logging`."""
        run_log = _recording.get()
        if run_log is not None:
            run_log.handle(self.logger.makeRecord(self.logger.name, level, "", 0, msg, args, None))
        super().log(level, msg, *args, **kwargs)


def get_logger(name: str) -> logging.LoggerAdapter:
    """Return the logger of a module of covmodel."""
    return _RunLogger(logging.getLogger(name))


def warn_at_once(logger: logging.LoggerAdapter, message: str) -> None:
    """Log a warning that cannot wait for the run's summary, and print it unless logging has been set up to show it."""
    logger.warning(message)
    handlers = logging.getLogger("covmodel").handlers + logging.getLogger().handlers
    if all(isinstance(handler, logging.NullHandler) for handler in handlers):
        print(message, file=sys.stderr)
