"""Runs tasks on a Dask cluster. They are collected until the driver waits for one, and then sent as one graph.

That costs the driver and the scheduler far less than a message for each task, and the driver hears nothing of a task
whose future it no longer holds.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from typing import Any
from weakref import WeakValueDictionary

import dask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, as_completed
from distributed.protocol import pickle

# Dask's warning advises to load large data on the workers. These are parameters, which only the driver has.
NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1 PB"}
# Measured roughly: to send this much with each of a few tasks costs no more than a task that holds it for them all.
SMALL_BYTES = 2**17
WORKER_LIST_SECONDS = 5.0  # by judgement: a worker that has joined soon gets its share, and the list is seldom fetched


@dataclass(eq=False)
class GraphFuture:
    """The result of a task, or a value that is derived from such results. Dask keeps them for as long as this lives."""

    scheduler: "GraphScheduler"
    home: str | None
    node: TaskRef | Task  # what stands for the value in a graph: a reference to its task, or the call that derives it
    sources: Sequence["GraphFuture"] = ()  # of a derived value
    place: int | None = None  # if the value is just one item of the list that its source gives
    sent: Future | None = None  # Dask's own future, once the task has been sent

    @property
    def is_derived(self) -> bool:
        """Whether a worker must make a call to get the value from its sources."""
        return isinstance(self.node, Task) and self.place is None

    @property
    def task(self) -> "GraphFuture":
        """The future of the value's own task, or else of the first that it comes from."""
        return self.sources[0].task if self.sources else self

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the value, and return it."""
        if self.is_derived:
            return self.scheduler.gather([self])[0]
        result = self.scheduler.sent(self.task).result(timeout)
        return result if self.place is None else result[self.place]


class GraphScheduler:
    """Runs tasks on the workers of a client. Each call goes through `run`, and each task's key holds `tag`.

    Of the tasks that are ready, the one submitted first goes first, as on threads.
    """

    def __init__(self, client: Client, tag: str, run: Callable[..., Any]) -> None:
        self._client = client
        self._tag = tag
        self._run = run
        self._numbers = count()
        self._lock = threading.RLock()
        self._threads_by_worker: dict[str, int] = {}
        self._listed_at = 0.0
        self._begin_graph()

    def submit(
        self, home: str | None, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
    ) -> GraphFuture:
        """Add a task to the next graph."""
        name = getattr(function, "__name__", type(function).__name__)
        number = next(self._numbers)
        key = f"{name}-{self._tag}{number:09}"
        future = GraphFuture(scheduler=self, home=home, node=TaskRef(key))
        with self._lock:
            self._tasks[key] = self._call(key, function, arguments, options)
            self._workers_by_key[key] = [home] if home else []
            self._priority_by_key[key] = -number
            self._held[key] = future
            self._inputs += _sent_inputs(_futures_among(arguments, options))
        return future

    def derive(self, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> GraphFuture:
        """Return a value that has no task, if it comes from others. Each task that takes it makes the call itself."""
        sources = _futures_among(arguments, options)
        if not sources:
            return self.submit(None, function, arguments, options)
        call = self._call(None, function, arguments, options)
        return GraphFuture(scheduler=self, home=self.first_home(arguments), node=call, sources=sources)

    def item(self, items: GraphFuture, place: int) -> GraphFuture:
        """Return one item of the list that a task gives."""
        node = Task(None, itemgetter(place), items.node)
        return GraphFuture(scheduler=self, home=items.home, node=node, sources=[items], place=place)

    def threads_by_worker(self) -> dict[str, int]:
        """Return each worker's number of threads, as it was at most a moment ago."""
        if not self._threads_by_worker or time.monotonic() - self._listed_at > WORKER_LIST_SECONDS:
            self._threads_by_worker = self._client.nthreads()
            self._listed_at = time.monotonic()
        return self._threads_by_worker

    @staticmethod
    def is_small(value: Any) -> bool:
        """Tell whether a value is so small that each task may as well bring a copy."""
        buffers: list[Any] = []
        pickled = pickle.dumps(value, buffer_callback=buffers.append)
        return len(pickled) + sum(memoryview(buffer).nbytes for buffer in buffers) <= SMALL_BYTES

    @staticmethod
    def first_home(arguments: Sequence[Any]) -> str | None:
        """Return the home of the first argument that has one."""
        return next((future.home for future in _futures_among(arguments, {}) if future.home), None)

    def start(self) -> None:
        """Send the tasks that have been added. Those on which no living future depends are dropped."""
        with self._lock:
            held = dict(self._held)
            try:
                if held:
                    for future, sent in zip(held.values(), self._send(list(held)), strict=True):
                        future.sent = sent
            finally:
                self._begin_graph()

    def sent(self, future: GraphFuture) -> Future:
        """Send all tasks, and return Dask's future of this one."""
        self.start()
        assert future.sent is not None, "The task was dropped before it was sent."
        return future.sent

    def gather(self, futures: Sequence[GraphFuture]) -> list[Any]:
        """Wait for the values, and return them in order. One task on each worker makes all its derived values."""
        derived_by_home: dict[str | None, list[GraphFuture]] = {}
        for future in futures:
            if future.is_derived:
                derived_by_home.setdefault(future.home, []).append(future)
        groups = [[future] for future in derived_by_home.pop(None, [])]  # these may lie anywhere
        groups += derived_by_home.values()
        items: dict[GraphFuture, GraphFuture] = {}
        for group in groups:
            listed = self.submit(group[0].home, _listed, group, {})
            items |= {future: self.item(listed, place) for place, future in enumerate(group)}

        wanted = [items.get(future, future) for future in futures]
        results = self._client.gather([self.sent(future.task) for future in wanted])
        return [
            result if future.place is None else result[future.place]
            for future, result in zip(wanted, results, strict=True)
        ]

    def as_completed(self, futures: Sequence[GraphFuture]) -> Iterator[None]:
        """Yield each time that the task behind one of the values has ended, or raise its fault. Nothing is fetched."""
        ended = as_completed([self.sent(future.task) for future in futures], loop=self._client.loop)
        return (None if task.status == "finished" else task.result() for task in ended)

    def stop(self) -> None:
        """Drop the tasks that have not been sent."""
        with self._lock:
            self._begin_graph()

    def _begin_graph(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._workers_by_key: dict[str, list[str]] = {}
        self._priority_by_key: dict[str, int] = {}
        self._held: WeakValueDictionary[str, GraphFuture] = WeakValueDictionary()
        self._inputs: list[Future] = []  # of earlier graphs, which Dask must not forget before it has this one

    def _call(
        self, key: str | None, function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
    ) -> Task:
        named = {name: _node(option) for name, option in options.items()}
        return Task(key, self._run, function, *map(_node, arguments), **named)

    def _send(self, keys: list[str]) -> list[Future]:
        annotations = {
            "workers": self._workers_by_key.get,
            "allow_other_workers": True,
            "priority": self._priority_by_key.get,
        }
        # Given a plain dictionary, Dask would first hash all that the tasks hold.
        layer = MaterializedLayer(self._tasks, annotations=annotations)
        graph = HighLevelGraph({self._tag: layer}, {self._tag: set()})
        with dask.config.set(NO_SIZE_WARNING):
            return self._client.get(graph, keys, sync=False)


def _node(argument: Any) -> Any:
    return argument.node if isinstance(argument, GraphFuture) else argument


def _futures_among(arguments: Sequence[Any], options: dict[str, Any]) -> list[GraphFuture]:
    return [value for value in (*arguments, *options.values()) if isinstance(value, GraphFuture)]


def _sent_inputs(futures: Sequence[GraphFuture]) -> Iterator[Future]:
    """Yield Dask's futures of all the tasks that are behind some values, and have been sent."""
    for future in futures:
        if future.sent is not None:
            yield future.sent
        yield from _sent_inputs(future.sources)


def _listed(*values: Any) -> list[Any]:
    return list(values)
