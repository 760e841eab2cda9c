"""Progress on stderr: a bar on a terminal, and a few plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], None]  # takes a stage's name, and the fraction of it that is done

QUIET_SECONDS = 3.0  # between two plain lines; by judgement, so that a small run prints none
ALMOST_FULL = 0.999  # a full bar stops its clock for good, though more stages follow


class PlainProgress:
    """Prints at most one line for each tenth of a stage, and none for quick stages."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._shown_at = self._started
        self._shown_step: tuple[str, int] | None = None

    def __call__(self, stage: str, fraction: float) -> None:
        """Print the progress, unless the last line is recent or says much the same."""
        now = self._clock()
        step = (stage, int(10 * fraction))
        if now - self._shown_at < QUIET_SECONDS or step == self._shown_step:
            return
        self._shown_at = now
        self._shown_step = step
        print(f"[{now - self._started:.0f} s] {stage}: {fraction:.0%}", file=sys.stderr, flush=True)


@contextmanager
def show_progress(plain: bool = False) -> Iterator[Progress]:
    """Yield a function that shows progress. `plain` rules out the bar, which would draw over the lines of a log."""
    if plain or not sys.stderr.isatty():
        yield PlainProgress()
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description:<12}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("start", total=1)

        def move_bar(stage: str, fraction: float) -> None:
            bar.update(task, description=stage, completed=min(fraction, ALMOST_FULL))

        yield move_bar
