"""Jobs on a shared node: they keep to their cores, and share an install without a fight."""

import json
import os
import subprocess
import sys

import pytest

from covmodel.cli import THREAD_VARIABLES
from tests.support.clusters import PATIENCE, counts, expected_calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's affinity, cgroups and /proc")

# The command on a node of 64 cores, of which it is given one. It reports its pools of threads.
CONFINED_RUN = """
import builtins, io, json, os, sys, threading
import psutil

limit, *arguments = sys.argv[1:]
os.cpu_count = lambda: 64
if limit == "affinity":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
else:
    os.sched_getaffinity = lambda pid: set(range(64))
    psutil.Process.cpu_affinity = lambda process: list(range(64))
    quota = {"cpu.max": "100000 100000", "cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}

    def open_cgroup(path, *given, open=open, **named):
        is_quota = str(path).startswith("/sys/fs/cgroup") and os.path.basename(path) in quota
        return io.StringIO(quota[os.path.basename(path)]) if is_quota else open(path, *given, **named)

    builtins.open = open_cgroup

def look(*_):
    threads.append(sum(thread.name.startswith(("covmodel", "ThreadPool")) for thread in threading.enumerate()))

from covmodel.cli import main
from covmodel.cli import progress
threads = []
progress.PlainProgress.__call__ = look
try:
    main(arguments)
finally:
    import numcodecs.blosc, pyarrow, threadpoolctl
    pools = {
        "ours": max(threads),
        "arrow": pyarrow.cpu_count(),
        "blosc": 1 if numcodecs.blosc.use_threads is False else numcodecs.blosc.get_nthreads(),
        "blas": max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()),
    }
    print(json.dumps([pools, len(os.listdir("/proc/self/task")) - threading.active_count()]))
"""


@pytest.mark.parametrize("limit", ["affinity", "quota"])
def test_threads_follow_affinity_and_cgroup_quota(tmp_path, limit):
    expected = expected_calls()
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    command = [sys.executable, "-c", CONFINED_RUN, limit, "run", counts(), "-o", tmp_path / "out"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    pools, native_threads = json.loads(done.stdout.splitlines()[-1])
    assert pools == {"ours": 1, "arrow": 1, "blosc": 1, "blas": 1}
    assert native_threads <= 2  # Arrow has two that only wait
    assert (tmp_path / "out" / "calls.tsv").read_bytes() == expected


KERNEL = """
from covmodel.core.kernels import Kernel, lanes

@Kernel
def double(values_n):
    for n in lanes(len(values_n)):
        values_n[n] += values_n[n]
"""

# Jobs compile one kernel, each for its own type, and save it at the same moment. Then each loads it again.
MANY_JOBS = """
import importlib, multiprocessing, os, resource, sys
import numpy as np
from covmodel.core.kernels import load_compiler

def job(kind, hits):
    for number in range(2):
        sys.modules.pop("install", None)
        kernel = importlib.import_module("install").double
        values = np.arange(3, dtype=kind)
        kernel(values)
        assert values.tolist() == [0, 2, 4]
        assert len(kernel.cpu.stats.cache_hits) == hits * number
        together.wait()

def run_jobs(hits):
    jobs = [context.Process(target=job, args=(kind, hits)) for kind in ("int32", "float32", "float64")]
    for each in jobs:
        each.start()
    for each in jobs:
        each.join()
    assert [each.exitcode for each in jobs] == [0, 0, 0]

load_compiler()
context = multiprocessing.get_context("fork")
together = context.Barrier(3, timeout=int(sys.argv[1]))
replace = os.replace

def replace_together(*paths):
    together.wait()
    replace(*paths)

os.replace = replace_together

# No folder can be written.
os.environ["XDG_CACHE_HOME"] = os.environ["HOME"] = os.path.abspath("__pycache__/home")
run_jobs(hits=0)

# The user's cache folder is on a full disk.
os.environ["XDG_CACHE_HOME"] = os.environ["HOME"] = os.path.abspath("home")
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
run_jobs(hits=0)

# It has room, and is empty.
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
run_jobs(hits=1)
"""


def test_many_jobs_on_a_read_only_install_with_no_cache_a_full_one_or_a_cold_one(tmp_path):
    (tmp_path / "install.py").write_text(KERNEL)
    (tmp_path / "__pycache__").touch()  # permissions would not stop root
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", MANY_JOBS, str(PATIENCE)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [path.suffix for path in (tmp_path / "home").rglob("*") if path.is_file()] == [".nbc"] * 3
