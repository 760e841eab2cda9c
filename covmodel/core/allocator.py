"""Settings of the C library's allocator."""

import ctypes
import platform

# The numbers by which glibc's malloc.h knows two of its settings.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
KEPT_FREE_BYTES = 2**28  # by judgement: about what a task frees
MAX_HEAP_ARRAY_BYTES = 2**25  # the largest M_MMAP_THRESHOLD that glibc documents


def keep_freed_memory() -> None:
    """Have glibc keep freed memory. Tasks allocate the same arrays over and over, and it would page each in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, MAX_HEAP_ARRAY_BYTES)
