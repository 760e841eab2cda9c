"""Map and reduce, on a Dask cluster or on this process's threads.

Everything reaches a worker through a task, never by scatter, so Dask can rebuild what a lost worker held.
"""

import ctypes
import math
import platform
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import cycle
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import numpy as np
from threadpoolctl import threadpool_limits

from covmodel.blocks.threads import ThreadScheduler

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any  # of Dask or of the standard library

PROGRESS_STEPS = 10
FAN_IN = 4
MALLOC_SETTINGS = {-1: 2**28, -3: 2**25}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, in bytes

_this_thread = threading.local()


def _keep_freed_memory() -> None:
    """Tasks free and allocate the same arrays over and over. Under Dask's settings glibc would page each in anew."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(parameter, value)


def _run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not hasattr(_this_thread, "is_warm"):
        # Tasks supply the parallelism. BLAS threads on top of them would fight for the same cores.
        threadpool_limits(limits=1)
        # OpenBLAS runs small products at a third of its speed until a large one has paged in its buffer.
        _this_thread.is_warm = (np.ones((700, 700), np.float32) @ np.ones((700, 700), np.float32)).any()
        _keep_freed_memory()
    return function(*arguments, **options)


def _total(*parts: Any) -> Any:
    return reduce(add, parts)


@dataclass(frozen=True)
class _Constant:
    """A task that returns a value, and keeps Dask from looking inside it."""

    value: Any

    def __call__(self) -> Any:
        return self.value


class Pool:
    """Runs functions whose arguments may be the futures of earlier ones."""

    def __init__(self, client: "Client | None", threads: int) -> None:
        self.client, self.threads = client, threads
        self.tag = uuid4().hex[:8]  # in the key of each of its tasks
        self._homes: dict[Any, str] = {}  # by key
        self._new_threads = partial(ThreadScheduler, threads)
        self._threads = self._new_threads()

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """A task goes where its first argument with a home is. Dask alone would send blocks back and forth."""
        homes = (self._homes.get(getattr(argument, "key", None)) for argument in arguments)
        return self.submit_at(next(filter(None, homes), None), function, *arguments, **options)

    def homes(self) -> Iterator[str | None]:
        """The workers in turn, each as often as it has threads."""
        threads = self.client.nthreads() if self.client else {}
        turns = sorted((turn / count, worker) for worker, count in threads.items() for turn in range(count))
        return cycle([worker for _, worker in turns] or [None])

    def submit_at(self, home: str | None, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Another worker takes the task if that one is lost, or has much more to do."""
        if self.client is None:
            return self._threads.submit(_run, function, *arguments, **options)
        key = f"{getattr(function, '__name__', type(function).__name__)}-{self.tag}{uuid4().hex}"
        place = {"workers": [home], "allow_other_workers": True} if home else {}
        future = self.client.submit(_run, function, *arguments, key=key, **place, **options)
        if home:
            self._homes[key] = home
            weakref.finalize(future, self._homes.pop, key)
        return future

    def share(self, value: Any, home: str | None = None) -> Future:
        """A value that many tasks need, sent once."""
        return value if self.client is None else self.submit_at(home, _Constant(value))

    def map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> list[Future]:
        return list(self.lazy_map(function, *columns, **options))

    def lazy_map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> Iterator[Future]:
        return (self.submit(function, *row, **options) for row in zip(*columns, strict=True))

    def reduce(self, parts: Iterable[Future]) -> Any:
        return self.merged(parts).result()

    def merged(self, parts: Iterable[Future]) -> Future:
        """Add on the workers, in a tree that the number of parts alone fixes, so that rounding is repeatable."""
        levels: list[list[Future]] = [[]]
        for part in parts:
            levels[0].append(part)
            for height, level in enumerate(levels):
                if len(level) == FAN_IN:
                    if height + 1 == len(levels):
                        levels.append([])
                    levels[height + 1].append(self.submit(_total, *level))
                    level.clear()
        rest = [part for level in reversed(levels) for part in level]
        return rest[0] if len(rest) == 1 else self.submit(_total, *rest)

    def gather(self, futures: Iterable[Future]) -> list[Any]:
        if self.client is None:
            return [future.result() for future in list(futures)]
        return list(self.client.gather(list(futures)))

    def follow(self, futures: list[Future], progress: Callable[[float], None]) -> list[Any]:
        """Gather, and report the share that is done on the way."""
        size, results = math.ceil(len(futures) / PROGRESS_STEPS), []
        for first in range(0, len(futures), size):
            results += self.gather(futures[first : first + size])
            progress(len(results) / len(futures))
        return results

    def cancel(self) -> None:
        """Drop this process's tasks that have not started, and wait for the others."""
        self._threads.stop()
        self._threads = self._new_threads()
