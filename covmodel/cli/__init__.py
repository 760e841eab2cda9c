"""The command line. This file sets up the process, and turns faults into one message and an exit status."""

import atexit
import gc
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from covmodel.errors import CovmodelError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main(arguments: list[str] | None = None) -> None:
    """Run the command that `arguments` name, or else the one on the command line, and exit with its status."""
    # Blocks supply the threads. BLAS reads these when NumPy is imported, and its idle threads would spin.
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, "1")
    # The collector would spend half a second on the objects that imports make, during them and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _unwind)

    from covmodel.cli.commands import app

    try:
        app(arguments, prog_name="covmodel")
    except CovmodelError as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: Out of memory. Give the job or its workers more, or use fewer threads.")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")


def _unwind(number: int, frame: FrameType | None) -> NoReturn:
    """Leave by an exception, as Ctrl-C does, so that temporary files and workers go too."""
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, and the second would cut the clean-up short
    sys.exit(128 + number)
