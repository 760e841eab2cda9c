"""The command line. This file sets up the process, and turns a fault into one message and an exit status.

Each command has a module of its own, and `commands.py` lists them. A command imports the rest of covmodel inside its
function, so that `--help` and the first refusals need not wait for NumPy, pandas and Numba.
"""

import atexit
import gc
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from covmodel.core.allocator import keep_freed_memory, share_one_heap
from covmodel.errors import CovmodelError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# New objects between two garbage collections. Measured: the imports of a run make about 300,000.
COLLECTION_THRESHOLD = 500_000
SIGNAL_STATUS = 128  # as in shells, a process that a signal ends exits with this plus the signal's number


def main(arguments: list[str] | None = None) -> None:
    """Run the command that `arguments` name, or else the one on the command line, and exit with its status."""
    if arguments is None:
        arguments = sys.argv[1:]
    set_up_process()

    from covmodel.cli.commands import app
    from covmodel.cli.several import with_repeated_options

    try:
        # `obj` carries the command line to the log.
        app(with_repeated_options(arguments), prog_name="covmodel", obj=list(arguments))
    except CovmodelError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: Out of memory. Give the job or its workers more, or use fewer threads.")
    except OSError as error:
        if error.filename:
            sys.exit(f"error: {error.filename}: {error.strerror}")
        sys.exit(f"error: {error}")


def set_up_process() -> None:
    """Set the threads, the memory and the signals of a process that is the command's own."""
    # Blocks supply the threads. BLAS reads these when NumPy is imported, and its idle threads would spin.
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, "1")

    # The collector would spend half a second on the objects that imports make, during them and again at exit.
    gc.set_threshold(COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)
    keep_freed_memory()
    share_one_heap()

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        # A signal that is ignored, as under nohup, stays ignored.
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _unwind)


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    """Leave by an exception, as Ctrl-C does, so that temporary files and workers go too."""
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, and the second would cut the clean-up short
    sys.exit(SIGNAL_STATUS + number)
