"""Map and reduce, on a Dask cluster or on this process's threads.

Everything reaches a worker through a task, never by scatter, so Dask can rebuild what a lost worker held.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import numpy as np
from threadpoolctl import threadpool_limits

from covmodel.blocks.threads import ThreadScheduler

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any  # of Dask or of the standard library

PROGRESS_STEPS = 20

_this_thread = threading.local()


def _run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not hasattr(_this_thread, "is_warm"):
        # Tasks supply the parallelism. BLAS threads on top of them would fight for the same cores.
        threadpool_limits(limits=1)
        # OpenBLAS runs small products at a third of its speed until a large one has paged in its buffer.
        _this_thread.is_warm = (np.ones((700, 700), np.float32) @ np.ones((700, 700), np.float32)).any()
        # Once a large array has been freed, glibc keeps freed memory for the next task and does not page it in again.
        np.empty(31 * 2**20, np.uint8)
    return function(*arguments, **options)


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
        self._new_threads = partial(ThreadScheduler, threads)
        self._threads = self._new_threads()

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        if self.client is None:
            return self._threads.submit(_run, function, *arguments, **options)
        key = f"{getattr(function, '__name__', type(function).__name__)}-{self.tag}{uuid4().hex}"
        return self.client.submit(_run, function, *arguments, key=key, **options)

    def share(self, value: Any) -> Future:
        """A value that many tasks need, sent once."""
        return value if self.client is None else self.submit(_Constant(value))

    def map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> list[Future]:
        return list(self.lazy_map(function, *columns, **options))

    def lazy_map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> Iterator[Future]:
        return (self.submit(function, *row, **options) for row in zip(*columns, strict=True))

    def reduce(self, parts: Iterable[Future], merge: Callable[[Any, Any], Any] = add) -> Any:
        return self.merged(parts, merge).result()

    def merged(self, parts: Iterable[Future], merge: Callable[[Any, Any], Any] = add) -> Future:
        """Merge on the workers, in a tree that the number of parts alone fixes, so that rounding is repeatable."""
        stack: list[tuple[int, Future]] = []
        for part in parts:
            height = 0
            while stack and stack[-1][0] == height:
                part, height = self.submit(merge, stack.pop()[1], part), height + 1
            stack.append((height, part))
        total = stack.pop()[1]
        while stack:
            total = self.submit(merge, stack.pop()[1], total)
        return total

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
