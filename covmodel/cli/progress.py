"""Progress on stderr: a bar on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 3.0


class PlainProgress:
    """At most one line for each tenth of a stage, and none for quick stages."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = self._shown_at = clock()
        self._shown: tuple[str, int] | None = None

    def __call__(self, stage: str, fraction: float) -> None:
        now, step = self._clock(), (stage, int(10 * fraction))
        if now - self._shown_at >= QUIET_SECONDS and step != self._shown:
            self._shown_at, self._shown = now, step
            print(f"[{now - self._started:.0f} s] {stage}: {fraction:.0%}", file=sys.stderr, flush=True)


@contextmanager
def show_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a function that takes a stage's name and the fraction of it that is done."""
    if not sys.stderr.isatty():
        yield PlainProgress()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description:<12}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("start", total=1)
        # The bar's clock stops for good once it is full, and more stages follow.
        yield lambda stage, fraction: bar.update(task, description=stage, completed=min(fraction, 0.999))
