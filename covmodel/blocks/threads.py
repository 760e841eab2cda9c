"""Runs tasks on this process's threads as Dask would on workers: once the futures among their arguments are done."""

import heapq
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import Any


class ThreadScheduler:
    """Of the tasks that are ready, the earliest goes first. So results are merged and freed as they come."""

    def __init__(self, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="covmodel")
        self._lock, self._order = threading.Lock(), count()
        self._ready: list[tuple[int, Future[Any], Callable[[], Any]]] = []
        self._is_stopped = False

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
        def call() -> Any:
            return function(*map(_value, arguments), **{name: _value(option) for name, option in options.items()})

        result: Future[Any] = Future()
        task = [(next(self._order), result, call)]
        pending = [value for value in (*arguments, *options.values()) if isinstance(value, Future)]
        waiting = count(len(pending), -1)

        def count_down(_done: Future[Any] | None) -> None:
            with self._lock:
                if next(waiting) == 0 and not self._is_stopped:
                    # A future keeps its callbacks, and through them it would keep every later result alive.
                    heapq.heappush(self._ready, task.pop())
                    self._executor.submit(self._run_earliest)

        for future in pending:
            future.add_done_callback(count_down)
        count_down(None)
        return result

    def _run_earliest(self) -> None:
        with self._lock:
            _, result, call = heapq.heappop(self._ready)
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    def stop(self) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        with self._lock:
            self._is_stopped = True
        self._executor.shutdown(cancel_futures=True)


def _value(argument: Any) -> Any:
    return argument.result() if isinstance(argument, Future) else argument
