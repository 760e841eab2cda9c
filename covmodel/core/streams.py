"""Gives each task that uses the GPU a CUDA stream of its own, so that its copies and kernels overlap those of others.

There are only as many streams as tasks fit in the GPU's memory. A task takes one when it first needs the GPU, and may
have to wait. So any number of threads can run, and those that work on the host alone never wait.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from queue import LifoQueue
from typing import Any

LEAST_STREAMS = 4  # by judgement: enough for some tasks to compute while others copy, or work on the host


class _Streams:
    """The streams of this process that no task is using."""

    def __init__(self) -> None:
        self.allow(LEAST_STREAMS)

    def allow(self, n_streams: int) -> None:
        """Let this many tasks use the GPU at once."""
        # The last to be returned is the first to be lent, since CuPy keeps freed memory with the stream that used it.
        idle: LifoQueue[Any] = LifoQueue()
        for _ in range(n_streams):
            idle.put(None)  # stands for a stream that has not been made yet
        self._idle = idle

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Run the block on a stream of its own, and wait for its work, whose results other streams will read."""
        import cupy

        idle = self._idle
        stream = idle.get()
        try:
            # CUDA orders such a stream's work with that on the default stream, which all code outside tasks uses.
            stream = stream or cupy.cuda.Stream(non_blocking=False)
            with stream:
                try:
                    yield
                finally:
                    stream.synchronize()
        finally:
            idle.put(stream)


class _Task(threading.local):
    """The task that a thread is running."""

    ending: ExitStack | None = None  # what to do at its end, or None if there is no task or it has its stream


_streams = _Streams()
_task = _Task()


def allow_streams(n_streams: int) -> None:
    """Let this many tasks of this process use the GPU at once."""
    _streams.allow(n_streams)


@contextmanager
def gpu_task() -> Iterator[None]:
    """Run the block as a task, which has a stream from its first use of the GPU to its end. Tasks do not nest."""
    with ExitStack() as ending:
        _task.ending = ending
        try:
            yield
        finally:
            _task.ending = None


def take_stream() -> None:
    """Give this thread's task its stream, unless it has one."""
    ending = _task.ending
    if ending is not None:
        _task.ending = None
        ending.enter_context(_streams.lend())
