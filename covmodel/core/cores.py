"""How many cores this process may use. Dask counts them alike, but takes a tenth of a second to import."""

import math
import os
from contextlib import suppress

CGROUPS = "/sys/fs/cgroup"


def cpu_count() -> int:
    """Return the number of cores that this process's affinity and its cgroup's quota allow."""
    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for read_quota in (_quota_of_version_1, _quota_of_version_2):
        with suppress(OSError, ValueError):  # there is no such cgroup, or its quota is `max`
            quota, period = map(int, read_quota())
            if quota > 0:
                n_cores = min(n_cores, math.ceil(quota / period))
    return n_cores


def _quota_of_version_1() -> list[str]:
    return _words(f"{CGROUPS}/cpu/cpu.cfs_quota_us") + _words(f"{CGROUPS}/cpu/cpu.cfs_period_us")


def _quota_of_version_2() -> list[str]:
    *_, entry = _words("/proc/self/cgroup")
    return _words(f"{CGROUPS}{entry.removeprefix('0::')}/cpu.max")


def _words(path: str) -> list[str]:
    with open(path) as file:
        return file.read().split()
