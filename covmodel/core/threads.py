"""Maps over a stream, on a fixed number of cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_stream(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Results in the order of `items`. Of several faults, the earliest item's is raised.

    Unlike `Executor.map`, each thread draws its own next item. So only `threads` items exist at a time, and
    making them (decompression) takes no further core.
    """
    stream, turn, stop = iter(items), threading.Lock(), threading.Event()
    drawn = 0
    results: dict[int, Result] = {}
    faults: dict[int, Exception] = {}

    def work() -> None:
        nonlocal drawn
        while not stop.is_set():
            try:
                with turn:
                    index, drawn = drawn, drawn + 1
                    item = next(stream)
                results[index] = function(item)
            except StopIteration:
                return
            except Exception as fault:
                faults[index] = fault
                stop.set()

    with ThreadPoolExecutor(threads) as pool:
        try:
            helpers = [pool.submit(work) for _ in range(threads - 1)]
            work()
            for helper in helpers:
                helper.result()
        finally:
            stop.set()  # on Ctrl-C too
    if faults:
        raise faults[min(faults)]
    return [results[index] for index in sorted(results)]


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, on_abort: Callable[[], None] = lambda: None
) -> Generator[Result, None, None]:
    """Yields results in order, while threads work on the next few.

    After a fault, or if it is closed early, it calls `on_abort` and waits for those that have begun.
    """
    if threads == 1:
        yield from map(function, items)
        return
    ahead: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > threads + 1:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    except BaseException:
        on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
