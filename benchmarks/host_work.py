"""Run a covmodel command on the tests' stand-in for CuPy, and write as JSON the CPU time that the host itself takes.

python benchmarks/host_work.py FILE.json run cohort.zarr -o out

That is the process's CPU time, less all inside the stand-in: operations on device arrays, kernels, copies between host
and device, and freeing. A thread that samples the others tells which functions the rest goes to. `gpu.py` uses this.
"""

import json
import operator
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType, SimpleNamespace
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
H100_BYTES = 80 * 10**9
SAMPLE_SECONDS = 0.005
TRIAL_OPERATIONS = 5000


@dataclass
class ThreadClock:
    """One thread's CPU time, which stands still while the thread is in the stand-in."""

    clock: int
    stand_in_seconds: float = 0
    entered_at: float | None = None
    sampled_seconds: float = 0

    def host_seconds(self) -> float:
        """Return the thread's time so far outside the stand-in."""
        return (self.entered_at or time.clock_gettime(self.clock)) - self.stand_in_seconds


class Meter:
    """Splits the process's CPU time between the stand-in and the host."""

    def __init__(self) -> None:
        self.clocks: dict[threading.Thread, ThreadClock] = {}
        self.seconds_by_place: Counter[str] = Counter()
        self.n_operations = 0
        self.copied_bytes = 0
        self.own_seconds = 0.0
        self.is_done = threading.Event()

    def clock_of(self, thread: threading.Thread) -> ThreadClock:
        """Return the clock of a running thread."""
        if thread not in self.clocks:
            self.clocks.setdefault(thread, ThreadClock(time.pthread_getcpuclockid(thread.ident)))
        return self.clocks[thread]

    def left_out(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function whose time is not the host's."""

        def call(*arguments: Any) -> Any:
            clock = self.clock_of(threading.current_thread())
            if clock.entered_at:
                return function(*arguments)
            clock.entered_at = time.thread_time()
            try:
                return function(*arguments)
            finally:
                clock.stand_in_seconds += time.thread_time() - clock.entered_at
                clock.entered_at = None

        return call

    def sample(self) -> None:
        """Give each thread's latest time on the host to the function that it is in, until the command is done."""
        while not self.is_done.wait(SAMPLE_SECONDS):
            frames = sys._current_frames()
            for thread in threading.enumerate():
                if thread is not threading.current_thread() and thread.ident in frames:
                    with suppress(OSError):  # the thread has just ended
                        clock = self.clock_of(thread)
                        seconds = clock.host_seconds()
                        self.seconds_by_place[place_of(frames[thread.ident])] += seconds - clock.sampled_seconds
                        clock.sampled_seconds = seconds
            del frames  # they would keep the threads' arrays
        self.own_seconds = time.thread_time()


def place_of(frame: FrameType | None) -> str:
    """Return the file and function of covmodel that a thread is in."""
    while frame:
        if frame.f_code.co_name == "_find_and_load":
            return "imports"
        module = frame.f_globals.get("__name__", "")
        if module.startswith("covmodel.") and not module.startswith("covmodel.core."):
            return f"{module.removeprefix('covmodel.')}.{frame.f_code.co_qualname}"
        frame = frame.f_back
    return "other"


def install_stand_in(meter: Meter) -> float:
    """Give the process a metered stand-in, and return the time of an operation's overhead that the meter misses."""
    sys.path.append(str(ROOT))
    from tests.support import strict_cupy

    compute = strict_cupy.compute
    copy = strict_cupy.copy

    def counted_compute(*arguments: Any) -> Any:
        meter.n_operations += 1
        return compute(*arguments)

    def counted_copy(*arguments: Any) -> Any:
        values = copy(*arguments)
        meter.copied_bytes += values.nbytes
        return values

    strict_cupy.compute = meter.left_out(counted_compute)
    strict_cupy.copy = meter.left_out(counted_copy)
    strict_cupy.DeviceArray.__del__ = meter.left_out(lambda array: vars(array).clear())
    strict_cupy.pretend_gpu(SimpleNamespace(setitem=operator.setitem, setattr=setattr), H100_BYTES)

    clock = meter.clock_of(threading.current_thread())
    values = sys.modules["cupy"].zeros(1)
    started = clock.host_seconds()
    for _ in range(TRIAL_OPERATIONS):
        values[:]  # the cheapest operation, so that too little is taken off rather than too much
    return (clock.host_seconds() - started) / TRIAL_OPERATIONS


def main() -> None:
    """Run the command, and write the figures."""
    from covmodel import cli

    path, *arguments = sys.argv[1:]
    meter = Meter()
    sampler = threading.Thread(target=meter.sample)
    sampler.start()
    try:
        cli.set_up_process()  # before the stand-in imports NumPy
        overhead = install_stand_in(meter)
        cli.main([*arguments, "--device", "gpu"])
    except SystemExit as stop:
        if stop.code:
            raise
    finally:
        meter.is_done.set()
        sampler.join()
    stand_in_seconds = sum(clock.stand_in_seconds for clock in meter.clocks.values()) + overhead * meter.n_operations
    figures = {
        "host_seconds": time.process_time() - stand_in_seconds - meter.own_seconds,
        "seconds_by_place": meter.seconds_by_place,
        "n_operations": meter.n_operations,
        "copied_bytes": meter.copied_bytes,
    }
    Path(path).write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
