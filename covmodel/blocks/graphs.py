"""Runs tasks on a Dask cluster. They are collected until the driver waits for one, and then sent as one graph.

That costs the driver and the scheduler far less than a message for each task, and the driver hears nothing of a task
whose future it no longer holds.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import dask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, as_completed

# Dask's warning advises to load large data on the workers. These are parameters, which only the driver has.
NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1 PB"}


@dataclass(eq=False)
class GraphFuture:
    """The result of a task, or a value that is derived from such results. Dask keeps them for as long as this lives."""

    scheduler: "GraphScheduler"
    home: str | None
    node: TaskRef | Task  # what stands for the value in a graph: a reference to its task, or the call that derives it
    sources: Sequence["GraphFuture"] = ()  # of a derived value
    sent: Future | None = None  # Dask's own future, once the task has been sent

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the value, and return it."""
        return self.scheduler.sent(self).result(timeout)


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
        """Return a value that has no task. Each task that takes it makes the call itself."""
        call = self._call(None, function, arguments, options)
        sources = _futures_among(arguments, options)
        return GraphFuture(scheduler=self, home=self.first_home(arguments), node=call, sources=sources)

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
        """Return Dask's future of a value. A derived value gets a task for that."""
        if isinstance(future.node, Task):
            future = self.submit(future.home, _itself, [future], {})
        self.start()
        assert future.sent is not None, "The task was dropped before it was sent."
        return future.sent

    def gather(self, futures: Sequence[GraphFuture]) -> list[Any]:
        """Wait for the values, and return them in order. One task on each worker makes all its derived values."""
        places_by_home: dict[str, list[int]] = {}
        tasks = {}
        for place, future in enumerate(futures):
            if isinstance(future.node, TaskRef):
                tasks[place] = future
            elif future.home is None:
                tasks[place] = self.submit(None, _itself, [future], {})
            else:
                places_by_home.setdefault(future.home, []).append(place)
        lists = [
            self.submit(home, _listed, [futures[place] for place in places], {})
            for home, places in places_by_home.items()
        ]

        values, listed = self._client.gather([list(map(self.sent, tasks.values())), list(map(self.sent, lists))])
        value_by_place = dict(zip(tasks, values, strict=True))
        for places, own_values in zip(places_by_home.values(), listed, strict=True):
            value_by_place.update(zip(places, own_values, strict=True))
        return [value_by_place[place] for place in range(len(futures))]

    def as_completed(self, futures: Sequence[GraphFuture]) -> Iterator[Future]:
        """Yield Dask's future of each value, in the order in which they are done."""
        return as_completed(list(map(self.sent, futures)), loop=self._client.loop)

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


def _itself(value: Any) -> Any:
    return value


def _listed(*values: Any) -> list[Any]:
    return list(values)
