"""Runs tasks on this process's threads as Dask would on workers: once the futures among their arguments are done."""

import heapq
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any


@dataclass(frozen=True)
class _Task:
    """A call whose arguments may be futures, and the future of its own result."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Future[Any]

    def run(self) -> None:
        """Make the call. Its fault, or that of a task on which it depends, goes to its result."""
        try:
            arguments = [_value(argument) for argument in self.arguments]
            options = {name: _value(option) for name, option in self.options.items()}
            self.result.set_result(self.function(*arguments, **options))
        except BaseException as error:
            self.result.set_exception(error)


@dataclass
class _Countdown:
    """A task that is waiting, and the number of things that it waits for."""

    number: int  # its place in the order of submission
    task: _Task | None
    n_awaited: int


class ThreadScheduler:
    """Runs tasks on a fixed number of threads.

    Of the tasks that are ready, the one submitted first goes first. So results are merged and freed as they come.
    """

    def __init__(self, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="covmodel")
        self._lock = threading.Lock()
        self._numbers = count()
        self._ready: list[tuple[int, _Task]] = []  # a heap
        self._is_stopped = False

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
        """Return the future of a call, which is made with the results of any futures among its arguments."""
        task = _Task(function=function, arguments=arguments, options=options, result=Future())
        inputs = [value for value in (*arguments, *options.values()) if isinstance(value, Future)]
        # The task waits for each input, and for the end of this method.
        countdown = _Countdown(number=next(self._numbers), task=task, n_awaited=len(inputs) + 1)
        for future in inputs:
            future.add_done_callback(lambda _future: self._count_down(countdown))
        self._count_down(countdown)
        return task.result

    def stop(self) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        with self._lock:
            self._is_stopped = True
        self._executor.shutdown(cancel_futures=True)

    def _count_down(self, countdown: _Countdown) -> None:
        with self._lock:
            countdown.n_awaited -= 1
            if countdown.n_awaited > 0 or self._is_stopped:
                return
            assert countdown.task is not None
            heapq.heappush(self._ready, (countdown.number, countdown.task))
            # A future keeps its callbacks, and through them it would keep every later result alive.
            countdown.task = None
            self._executor.submit(self._run_earliest)

    def _run_earliest(self) -> None:
        with self._lock:
            _, task = heapq.heappop(self._ready)
        task.run()


def _value(argument: Any) -> Any:
    return argument.result() if isinstance(argument, Future) else argument
