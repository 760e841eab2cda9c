"""Maps over a stream, on a fixed number of cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_stream(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Return the function's results in the order of `items`. Of several faults, the earliest item's is raised.

    Unlike in `Executor.map`, each thread draws its own next item. So only `threads` items exist at a time, and
    making them, as by decompression, takes no further core.
    """
    stream = iter(items)
    indices = count()
    stream_lock = threading.Lock()
    stop = threading.Event()
    results: dict[int, Result] = {}
    faults: dict[int, Exception] = {}

    def work() -> None:
        while not stop.is_set():
            try:
                with stream_lock:
                    index = next(indices)
                    item = next(stream)
                results[index] = function(item)
            except StopIteration:
                return
            except Exception as fault:
                faults[index] = fault
                stop.set()

    with ThreadPoolExecutor(threads) as executor:
        try:
            other_threads = [executor.submit(work) for _ in range(threads - 1)]
            work()
            for other in other_threads:
                other.result()
        finally:
            stop.set()  # on Ctrl-C too
    if faults:
        raise faults[min(faults)]
    return [results[index] for index in sorted(results)]


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, on_abort: Callable[[], None] = lambda: None
) -> Generator[Result, None, None]:
    """Yield the function's results in the order of `items`, while threads work on the next few.

    After a fault, or if the generator is closed early, it calls `on_abort` and waits for the items that have begun.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    executor = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        on_abort()
        raise
    finally:
        executor.shutdown(cancel_futures=True)
