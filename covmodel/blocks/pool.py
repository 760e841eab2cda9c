"""Map and reduce, on a Dask cluster or on this process's threads.

Everything reaches a worker through a task, never by scatter, so Dask can rebuild what a lost worker held.
A task's *home* is the worker that it is sent to, and where its result stays.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import reduce
from itertools import chain, cycle, groupby, islice, starmap
from operator import add, itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

import numpy as np

from covmodel.blocks.threads import ThreadScheduler
from covmodel.core.allocator import keep_freed_memory
from covmodel.core.blas import one_blas_thread
from covmodel.core.streams import gpu_task

if TYPE_CHECKING:
    from distributed import Client

Future: TypeAlias = Any  # a GraphFuture, or one of the standard library

PROGRESS_STEPS = 10  # by judgement: each step costs a round trip to the scheduler
# One task adds this many parts. By judgement, it keeps both the tasks and the parts that wait in memory few.
# It fixes the order of the sums, so another value changes the rounding of every result.
FAN_IN = 4
MAX_IMBALANCE = 1.1  # by judgement: how much longer the busiest thread may take, for the sake of fewer tasks

WARM_UP_SHAPE = (700, 700)  # by judgement: a product of this size fills OpenBLAS's buffer in a few milliseconds

_this_thread = threading.local()


class Pool:
    """Runs functions whose arguments may be the futures of earlier ones.

    The workers of `client` run them, or without a client, `threads` threads of this process do. A cluster is sent
    nothing until the driver waits for some result or calls `start`, and it runs only the tasks that a living future
    depends on. A future has the one method `result`. If no task `uses_blas`, no time is spent on setting that up.
    """

    def __init__(self, client: "Client | None", threads: int, uses_blas: bool = True) -> None:
        self.client = client
        self.threads = threads
        self.tag = uuid4().hex[:8]  # in the key of each task, to tell them from other users' tasks on the cluster
        self._run = _run if uses_blas else _run_without_blas
        self._local = ThreadScheduler(threads)
        self._cluster = None
        if client is not None:
            from covmodel.blocks.graphs import GraphScheduler  # Dask is slow to import

            self._cluster = GraphScheduler(client, self.tag, self._run)

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Add a task at the home of its first argument that has one. Dask alone would move blocks back and forth."""
        home = self._cluster.first_home(arguments) if self._cluster else None
        return self.submit_at(home, function, *arguments, **options)

    def submit_at(self, home: str | None, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Add a task on the worker `home`. Another worker takes it if that one is lost, or has much more to do."""
        if self._cluster is None:
            return self._local.submit(self._run, function, *arguments, **options)
        return self._cluster.submit(home, function, arguments, options)

    def derive(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """Return the future of a quick call, such as one that picks a part of a result. It costs a cluster no task.

        Each task that takes the value makes the call itself. So the call's whole inputs stay in memory for as long as
        the future is needed, and travel to any such task on another worker.
        """
        if self._cluster is None:
            return self._local.submit(self._run, function, *arguments, **options)
        return self._cluster.derive(function, arguments, options)

    def derive_each(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> list[Future]:
        """Return what `derive` gives for each row of the columns."""
        return [self.derive(function, *row, **options) for row in zip(*columns, strict=True)]

    def start(self) -> None:
        """Have the workers begin the tasks so far, if the driver has work of its own to do before it waits for them."""
        if self._cluster is not None:
            self._cluster.start()

    def homes(self) -> Iterator[str | None]:
        """Yield the workers in turn without end, each as often as it has threads. Without workers, yield None."""
        turns = []
        for worker, n_threads in self._threads_by_home().items():
            # Spacing a worker's turns evenly from 0 to 1 interleaves them with those of the others.
            turns += [(turn / n_threads, worker) for turn in range(n_threads)]
        return cycle([worker for _, worker in sorted(turns)])

    def spread(self, n_parts: int) -> list[str | None]:
        """Return a home for each of some parts. Neighbours share one, so that little travels when they are merged."""
        homes = self.thread_homes()
        return [homes[part * len(homes) // n_parts] for part in range(n_parts)]

    def thread_homes(self) -> list[str | None]:
        """Return the worker of each thread that runs tasks, or None for each of this process's."""
        return [worker for worker, n_threads in self._threads_by_home().items() for _ in range(n_threads)]

    def share(self, value: Any, home: str | None = None) -> Future:
        """Send a value that many tasks need, once, and return what to give those tasks in its place."""
        if self._cluster is None or (home is None and self._cluster.is_small(value)):
            return value
        return self.submit_at(home, _constant, value)

    def map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> list[Future]:
        """Add a task for each row of the columns, and return their futures. Every task gets all the options."""
        return list(self.lazy_map(function, *columns, **options))

    def lazy_map(self, function: Callable[..., Any], *columns: Iterable[Any], **options: Any) -> Iterator[Future]:
        """Yield the futures of `map` one at a time, so that each result can be freed once it has been used."""
        rows = list(zip(*columns, strict=True))
        return self.map_rows(function, rows, [None] * len(rows), **options)

    def map_rows(
        self,
        function: Callable[..., Any],
        rows: Iterable[Sequence[Any]],
        homes: Sequence[str | None],
        /,
        **options: Any,
    ) -> Iterator[Future]:
        """Yield the future of a call on each row, at its place in `homes`, or if that is None at the row's own home.

        If a cluster's threads have several rows each, one task takes up to FAN_IN adjacent rows of one home. So the
        rows should take about equally long.
        """
        cluster = self._cluster
        if cluster is None:
            yield from (self.submit(function, *row, **options) for row in rows)
            return
        size = _bundle_size(len(homes), len(self.thread_homes()))
        placed = ((home or cluster.first_home(row), row) for home, row in zip(homes, rows, strict=True))
        while some := list(islice(placed, size)):
            for home, pairs in groupby(some, key=itemgetter(0)):
                bundle = [row for _, row in pairs]
                each = _Each(function=function, n_columns=len(bundle[0]))
                results = self.submit_at(home, each, *chain.from_iterable(bundle), **options)
                yield from (cluster.item(results, place) for place in range(len(bundle)))

    def reduce(self, parts: Iterable[Future]) -> Any:
        """Wait for the sum of the parts, and return it."""
        return self.merged(parts).result()

    def follow_sum(self, parts: Iterable[Future], n_parts: int, progress: Callable[[float], None]) -> Any:
        """Return what `reduce` does, and tell `progress` on the way what share of the parts is done."""
        marked = _marked_places(n_parts)
        marks = []

        def mark(place: int, part: Future) -> Future:
            if place in marked:
                marks.append(self.derive(_nothing, part))
            return part

        total = self.merged(starmap(mark, enumerate(parts)))
        self._report(marks, progress)
        return total.result()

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
        if self._cluster is None:
            return [future.result() for future in started]
        return self._cluster.gather(started)

    def follow(self, futures: Sequence[Future], progress: Callable[[float], None]) -> list[Any]:
        """Gather the futures, and tell `progress` on the way what share of them is done."""
        self.report_progress(futures, progress)
        return self.gather(futures)

    def report_progress(self, futures: Sequence[Future], progress: Callable[[float], None]) -> None:
        """Tell `progress` what share of the futures is done, until about all are. Their results stay where they are."""
        self._report([self.derive(_nothing, futures[place]) for place in _marked_places(len(futures))], progress)

    def cancel(self) -> None:
        """Drop this process's tasks that have not started or have not been sent, and wait for those that it runs."""
        self._local.stop()
        self._local = ThreadScheduler(self.threads)
        if self._cluster is not None:
            self._cluster.stop()

    def _report(self, marks: list[Future], progress: Callable[[float], None]) -> None:
        n_marks = len(marks)
        ended: Iterator[None]
        if self._cluster is None:
            ended = (mark.result() for mark in as_completed(marks))
        else:
            ended = self._cluster.as_completed(marks)
            marks.clear()  # each would keep a result on the cluster
        for n_done, _ in enumerate(ended, start=1):
            progress(n_done / n_marks)

    def _threads_by_home(self) -> dict[str | None, int]:
        threads_by_worker = self._cluster.threads_by_worker() if self._cluster else {}
        return dict(threads_by_worker.items()) or {None: self.threads}


@dataclass(frozen=True)
class _Each:
    """Calls a function on some rows, whose values it is given one after another, and lists the results."""

    function: Callable[..., Any]
    n_columns: int

    @property
    def __name__(self) -> str:
        return getattr(self.function, "__name__", "each")

    def __call__(self, *values: Any, **options: Any) -> list[Any]:
        firsts = range(0, len(values), self.n_columns)
        return [self.function(*values[first : first + self.n_columns], **options) for first in firsts]


def _bundle_size(n_rows: int, n_threads: int) -> int:
    """Return the most rows for a task with which the busiest thread has hardly more to do. It changes no result."""
    least_rounds = math.ceil(n_rows / n_threads)
    for size in range(FAN_IN, 1, -1):
        rounds = size * math.ceil(n_rows / size / n_threads)
        if rounds <= MAX_IMBALANCE * least_rounds:
            return size
    return 1


def _marked_places(n_parts: int) -> range:
    """Return the places of a few parts that stand for the progress of all. They are evenly spaced, up to the last."""
    step = max(1, math.ceil(n_parts / PROGRESS_STEPS))
    return range((n_parts - 1) % step, n_parts, step)


def _constant(value: Any) -> Any:
    return value


def _nothing(_value: Any) -> None:
    return None


def _total(*parts: Any) -> Any:
    return reduce(add, parts)


def _run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Run a task on this thread, which may be a worker's."""
    with one_blas_thread(), gpu_task():
        if not hasattr(_this_thread, "is_prepared"):
            _warm_up_blas()
            keep_freed_memory()
            _this_thread.is_prepared = True
        return function(*arguments, **options)


def _run_without_blas(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    keep_freed_memory()
    return function(*arguments, **options)


def _warm_up_blas() -> None:
    """Take a large product. OpenBLAS runs small ones at a third of its speed until one has paged in its buffer."""
    np.matmul(np.ones(WARM_UP_SHAPE, np.float32), np.ones(WARM_UP_SHAPE, np.float32))
