"""Map and reduce, on a Dask cluster or on this process's threads.

Everything reaches a worker through a task, never by scatter, so Dask can rebuild what a lost worker held.
A task's *home* is the worker that it is sent to, and where its result stays.
"""

import ctypes
import math
import platform
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import cycle
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import numpy as np

from covmodel.blocks.threads import ThreadScheduler
from covmodel.core.blas import one_blas_thread

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any  # of Dask or of the standard library

PROGRESS_STEPS = 10  # by judgement: each step costs a round trip to the scheduler
# One task adds this many parts. By judgement, it keeps both the tasks and the parts that wait in memory few.
# It fixes the order of the sums, so another value changes the rounding of every result.
FAN_IN = 4

# The numbers by which glibc's malloc.h knows two of its settings.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
KEPT_FREE_BYTES = 2**28  # by judgement: about what a task frees
MAX_HEAP_ARRAY_BYTES = 2**25  # the largest M_MMAP_THRESHOLD that glibc documents
WARM_UP_SHAPE = (700, 700)  # by judgement: a product of this size fills OpenBLAS's buffer in a few milliseconds

_this_thread = threading.local()


class Pool:
    """Runs functions whose arguments may be the futures of earlier ones.

    The workers of `client` run them, or without a client, `threads` threads of this process do.
    """

    def __init__(self, client: "Client | None", threads: int) -> None:
        self.client = client
        self.threads = threads
        self.tag = uuid4().hex[:8]  # in the key of each task, to tell them from other users' tasks on the cluster
        self._home_by_key: dict[Any, str] = {}
        self._local = ThreadScheduler(threads)

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Start a task at the home of its first argument that has one. Dask alone would move blocks back and forth."""
        return self.submit_at(self._first_home(arguments), function, *arguments, **options)

    def submit_at(self, home: str | None, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Start a task on the worker `home`. Another worker takes it if that one is lost, or has much more to do."""
        if self.client is None:
            return self._local.submit(_run, function, *arguments, **options)
        name = getattr(function, "__name__", type(function).__name__)
        key = f"{name}-{self.tag}{uuid4().hex}"
        if home is None:
            return self.client.submit(_run, function, *arguments, key=key, **options)
        future = self.client.submit(
            _run, function, *arguments, key=key, workers=[home], allow_other_workers=True, **options
        )
        self._home_by_key[key] = home
        weakref.finalize(future, self._home_by_key.pop, key)
        return future

    def homes(self) -> Iterator[str | None]:
        """Yield the workers in turn without end, each as often as it has threads. Without workers, yield None."""
        threads_by_worker = self.client.nthreads() if self.client else {}
        turns = []
        for worker, n_threads in threads_by_worker.items():
            # Spacing a worker's turns evenly from 0 to 1 interleaves them with those of the others.
            turns += [(turn / n_threads, worker) for turn in range(n_threads)]
        workers: list[str | None] = [worker for _, worker in sorted(turns)]
        return cycle(workers or [None])

    def share(self, value: Any, home: str | None = None) -> Future:
        """Send a value that many tasks need, once, and return what to give those tasks in its place."""
        if self.client is None:
            return value
        return self.submit_at(home, _Constant(value))

    def map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> list[Future]:
        """Start a task for each row of the columns, and return their futures. Every task gets all the options."""
        return list(self.lazy_map(function, *columns, **options))

    def lazy_map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> Iterator[Future]:
        """Yield the futures of `map` one at a time, so that each result can be freed once it has been used."""
        return (self.submit(function, *row, **options) for row in zip(*columns, strict=True))

    def reduce(self, parts: Iterable[Future]) -> Any:
        """Wait for the sum of the parts, and return it."""
        return self.merged(parts).result()

    def merged(self, parts: Iterable[Future]) -> Future:
        """Return the future of the parts' sum.

        The workers add them in a tree that the number of parts alone fixes, so that rounding is repeatable.
        """
        levels: list[list[Future]] = [[]]  # each sum in `levels[height]` is of FAN_IN ** height parts
        for part in parts:
            levels[0].append(part)
            height = 0
            while len(levels[height]) == FAN_IN:
                if height + 1 == len(levels):
                    levels.append([])
                levels[height + 1].append(self.submit(_total, *levels[height]))
                levels[height].clear()
                height += 1
        remaining = [part for level in reversed(levels) for part in level]
        if len(remaining) == 1:
            return remaining[0]
        return self.submit(_total, *remaining)

    def gather(self, futures: Iterable[Future]) -> list[Any]:
        """Wait for the futures, and return their results in order."""
        started = list(futures)
        if self.client is None:
            return [future.result() for future in started]
        return list(self.client.gather(started))

    def follow(self, futures: list[Future], progress: Callable[[float], None]) -> list[Any]:
        """Gather the futures, and tell `progress` on the way what share of them is done."""
        step = math.ceil(len(futures) / PROGRESS_STEPS)
        results = []
        for first in range(0, len(futures), step):
            results += self.gather(futures[first : first + step])
            progress(len(results) / len(futures))
        return results

    def cancel(self) -> None:
        """Drop this process's tasks that have not started, and wait for the others."""
        self._local.stop()
        self._local = ThreadScheduler(self.threads)

    def _first_home(self, arguments: Iterable[Any]) -> str | None:
        for argument in arguments:
            home = self._home_by_key.get(getattr(argument, "key", None))
            if home is not None:
                return home
        return None


@dataclass(frozen=True)
class _Constant:
    """A task that returns a value, and keeps Dask from looking inside it."""

    value: Any

    def __call__(self) -> Any:
        return self.value


def _total(*parts: Any) -> Any:
    return reduce(add, parts)


def _run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Run a task on this thread, which may be a worker's."""
    with one_blas_thread():
        if not hasattr(_this_thread, "is_prepared"):
            _warm_up_blas()
            _keep_freed_memory()
            _this_thread.is_prepared = True
        return function(*arguments, **options)


def _warm_up_blas() -> None:
    """Take a large product. OpenBLAS runs small ones at a third of its speed until one has paged in its buffer."""
    np.matmul(np.ones(WARM_UP_SHAPE, np.float32), np.ones(WARM_UP_SHAPE, np.float32))


def _keep_freed_memory() -> None:
    """Have glibc keep freed memory. Tasks allocate the same arrays over and over, and it would page each in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, MAX_HEAP_ARRAY_BYTES)
