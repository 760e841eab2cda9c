"""Independent tasks whose results the driver takes in order, on a Dask cluster or on this process's threads."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from covmodel.blocks.pool import Pool
from covmodel.core.threads import map_ahead

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_THREAD = 4  # by judgement: enough that no thread waits long for the last
GATHERINGS = 5  # by judgement: each costs a round trip to the scheduler, and shows progress or a fault


@dataclass(frozen=True)
class Runner:
    """Runs tasks on the cluster of `pool`, or without one, in this process. Either has `threads` threads in all."""

    threads: int = 1
    pool: Pool | None = None

    @property
    def n_tasks(self) -> int:
        """The number of tasks into which a large job is best cut."""
        return TASKS_PER_THREAD * self.threads

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], on_abort: Callable[[], None] = lambda: None
    ) -> Generator[Result, None, None]:
        """Yield the function's results in the order of `items`. The function is sent once, so it may be large.

        Closing the generator drops the tasks that have not started. Threads are first told through `on_abort`.
        """
        if self.pool is None:
            yield from map_ahead(function, items, self.threads, on_abort)
            return
        shared = self.pool.share(function)
        homes = self.pool.homes()
        futures = [self.pool.submit_at(next(homes), call, shared, item) for item in items]
        step = math.ceil(len(futures) / GATHERINGS)
        for first in range(0, len(futures), max(1, step)):
            yield from self.pool.gather(futures[first : first + step])


@contextmanager
def open_runner(client: "Client | None", threads: int, reads: Path, writes: Path) -> Iterator[Runner]:
    """Yield a runner on the workers of `client`, which must see both folders, or else on `threads` threads."""
    if client is None:
        yield Runner(threads=threads)
        return
    from covmodel.blocks.cluster.watch import Watch  # only a cluster needs it

    pool = Pool(client, threads)
    with Watch(client, pool.tag, reads, writes, "cpu").stage():
        yield Runner(threads=max(1, sum(client.nthreads().values())), pool=pool)
