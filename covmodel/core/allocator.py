"""Settings of the C library's allocator."""

import ctypes
import platform

# The numbers by which glibc's malloc.h knows some of its settings.
M_TRIM_THRESHOLD = -1
M_TOP_PAD = -2
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
KEPT_FREE_BYTES = 2**28  # by judgement: about what a task frees
MAX_HEAP_ARRAY_BYTES = 2**25  # the largest M_MMAP_THRESHOLD that glibc documents
THREAD_HEAP_BYTES = 2**26  # of the heaps that glibc gives to threads; with less padding, it unmaps an empty one


def keep_freed_memory() -> None:
    """Have glibc keep freed memory. Tasks allocate the same arrays over and over, and it would page each in anew."""
    _set(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)
    _set(M_MMAP_THRESHOLD, MAX_HEAP_ARRAY_BYTES)
    _set(M_TOP_PAD, THREAD_HEAP_BYTES)


def share_one_heap() -> None:
    """Have new threads share one heap, so that each reuses what the others have freed.

    That could slow the threads of other libraries, so it is only for a process that is covmodel's own.
    """
    _set(M_ARENA_MAX, 1)


def _set(setting: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(setting, value)
