"""How far the reading of a cohort has come."""

import threading
from collections.abc import Callable
from typing import TypeAlias

Report: TypeAlias = Callable[[float], None]  # takes the fraction that is done


def part_of(report: Report, index: int, n_parts: int) -> Report:
    """Return the function to which one of several equal parts of some work reports."""
    return lambda fraction: report((index + fraction) / n_parts)


class Progress:
    """Turns the reports of several stages and threads into one rising fraction."""

    def __init__(self, callback: Report | None) -> None:
        self._callback = callback
        self._lock = threading.Lock()
        self._done = 0.0
        self._is_interrupted = False

    def interrupt(self) -> None:
        """End each reader at its next report, so that a fault or Ctrl-C does not wait for whole files."""
        self._is_interrupted = True

    def stage(self, start: float, share: float) -> Report:
        """Return the function to which a stage reports. It begins at `start`, and takes `share` of the whole."""

        def report(fraction: float) -> None:
            if self._is_interrupted:
                raise InterruptedError
            with self._lock:
                self._done = max(self._done, start + share * fraction)
                if self._callback:
                    self._callback(self._done)

        return report
