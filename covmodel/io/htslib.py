"""The htslib that pysam brings, as a C library.

pysam makes a Python object of each record, which takes longer than to decode it. So compiled loops call htslib's public
C functions.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pysam

Address = ctypes.c_ssize_t  # a pointer, as a number that a compiled loop can pass on

_library = ctypes.CDLL(pysam.libchtslib.__file__)
_verbosity_lock = threading.Lock()
_earlier_levels: list[int] = []  # one for each block of `quiet_htslib` that is running, on any thread


def htslib_function(name: str, result: Any, *arguments: Any) -> Any:
    """Return one of htslib's functions, given the C types of its result and of its arguments."""
    return ctypes.CFUNCTYPE(result, *arguments)((name, _library))


@contextmanager
def quiet_htslib() -> Iterator[None]:
    """Silence htslib during the block. It would repeat our own messages, and ask for an index that is not needed."""
    with _verbosity_lock:
        _earlier_levels.append(pysam.set_verbosity(0))
    try:
        yield
    finally:
        with _verbosity_lock:
            pysam.set_verbosity(_earlier_levels.pop())
