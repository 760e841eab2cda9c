"""Workers that die, join or cannot do the job, a lost scheduler, a full disk and interruptions, with real processes."""

import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import dask.config
import numpy as np
import pytest

from covmodel import CovmodelError, Options, Workspace, connect, read_cohort
from covmodel.blocks.cluster import dask_internals, workers
from covmodel.blocks.cluster.watch import Watch
from covmodel.blocks.cluster.workers import check_workers
from covmodel.blocks.memory import measure_memory_budget
from covmodel.blocks.pool import Pool
from covmodel.cli.cluster_options import ClusterOptions
from covmodel.cli.pipeline import RunOptions, run_cohort
from covmodel.core.files import UNFINISHED
from covmodel.errors import DependencyError
from tests.support.clusters import (
    PATIENCE,
    ROOT,
    Processes,
    addresses,
    alive_in_session,
    counts,
    eventually,
    expected_calls,
    files_of,
    joined,
)

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("dask")) as processes:
        processes.scheduler()
        processes.lasting = processes.worker("--memory-limit", "3GB")
        yield processes


@pytest.fixture
def client(processes):
    with dask.config.set({"covmodel.worker-wait": PATIENCE}), connect(scheduler=processes.address) as client:
        yield client


@pytest.fixture(autouse=True)
def quick_watch(monkeypatch):
    monkeypatch.setattr("covmodel.blocks.cluster.watch.WATCH_SECONDS", 0.2)


def watched(client, folder, device="auto"):
    """Return a pool on the cluster, and a watch on its tasks."""
    pool = Pool(client, 1)
    return pool, Watch(client, pool.tag, folder, folder, device)


def dismiss(client, worker):
    worker.kill()
    eventually(lambda: worker.pid not in addresses(client))


def test_workers_that_join_and_are_killed_change_no_byte(processes, client, tmp_path, monkeypatch):
    submit_at = Pool.submit_at
    submitted = count()
    guest = SimpleNamespace()

    def count_tasks(*arguments, **options):
        next(submitted)
        return submit_at(*arguments, **options)

    def disturb(pool, home, *arguments, **options):
        """Give a run of tasks to a worker that joins for them, and then kill it. A cluster has fewer than threads."""
        number = next(submitted) - total
        if number == total // 8:
            guest.process = processes.worker()
            guest.address = joined(client, guest.process)
        if total // 8 <= number < total // 4:  # Dask would leave so small a job where it is
            home = guest.address
        if number == total // 4:
            pool.start()
            eventually(lambda: client.has_what()[guest.address])
            guest.process.kill()
        return submit_at(pool, home, *arguments, **options)

    small_blocks = Options(block_targets=128)
    with read_cohort(counts(), scratch=tmp_path) as cohort:
        monkeypatch.setattr(Pool, "submit_at", count_tasks)
        Workspace(cohort, threads=1, options=small_blocks).save(tmp_path / "alone")
        total = next(submitted)
        monkeypatch.setattr(Pool, "submit_at", disturb)
        Workspace(cohort, client, options=small_blocks).save(tmp_path / "disturbed")
    assert guest.process.wait(PATIENCE) == -signal.SIGKILL
    assert files_of(tmp_path / "disturbed") == files_of(tmp_path / "alone")
    assert (tmp_path / "alone" / "calls.tsv").read_text().count("PASS") > 10


def test_a_task_that_runs_again_never_touches_a_file_in_use(tmp_path, monkeypatch):
    """Each task runs twice, and whoever has opened a file of its first run must see no change."""
    submit = Pool.submit
    written = []
    disturbed = []

    def stamps():
        files = [path for path in tmp_path.rglob("*") if path.is_file()]
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}

    def twice(function, *arguments, **options):
        before = stamps()
        function(*arguments, **options)
        paths = [path for path, stamp in stamps().items() if before.get(path) != stamp]
        written.extend(paths)
        contents = {path: path.read_bytes() for path in paths}
        readers = {path: path.open("a+b", buffering=0) for path in paths}
        for reader in readers.values():
            reader.write(b"mark")  # lost if the file is emptied and written anew

        value = function(*arguments, **options)
        for path, reader in readers.items():
            with reader:
                reader.seek(0)
                if reader.read() != contents[path] + b"mark":
                    disturbed.append(path)
                reader.truncate(len(contents[path]))
        return value

    def submit_twice(pool, function, *arguments, **options):
        future = submit(pool, twice, function, *arguments, **options)
        future.result()  # so that the driver writes nothing meanwhile
        return future

    with read_cohort(counts()) as cohort:
        monkeypatch.setattr(type(cohort), "scratch", tmp_path / "scratch")
        cohort.scratch.mkdir()
        workspace = Workspace(cohort, threads=1)
        workspace.fit()
        monkeypatch.setattr(Pool, "submit", submit_twice)
        result = workspace.call()
    assert len(written) > 4
    assert disturbed == []

    (result.evidence.array("counts").path / UNFINISHED.replace("*", "left")).touch()
    result.save(tmp_path / "out")
    assert (tmp_path / "out" / "calls.tsv").read_bytes() == expected_calls()
    assert not list((tmp_path / "out").rglob(UNFINISHED))


def another_checkout(folder):
    """Make an edited copy of covmodel, and return the code with which a worker uses it."""
    package = shutil.copytree(ROOT / "covmodel", folder / "covmodel", ignore=shutil.ignore_patterns("__pycache__"))
    with open(package / "options.py", "a") as source:
        source.write("# edited\n")
    return f"import sys; sys.path.insert(0, {str(folder)!r})"


@pytest.mark.parametrize(
    ("preload", "cause"),
    [
        (lambda folder: "import sys; sys.modules['covmodel'] = None", "covmodel cannot be imported"),
        (another_checkout, "another version of covmodel"),
        (lambda folder: "from covmodel.core import device; device.why_no_gpu = lambda: None", "the device `cpu`"),
    ],
    ids=["no covmodel", "another version", "a GPU among CPUs"],
)
def test_an_unfit_worker_is_named_in_mid_run_and_at_the_start(processes, client, tmp_path, preload, cause):
    if workers.resolve_device("auto") == "gpu":
        pytest.skip("this machine has a GPU")
    pool, watch = watched(client, tmp_path)
    with pytest.raises(CovmodelError, match=cause) as mid_run, watch.stage():
        worker = processes.worker("--preload", preload(tmp_path) + "\n")
        address = joined(client, worker)
        client.submit(int, key=f"never-{pool.tag}", resources={"absent": 1}).result(PATIENCE)
    assert f"The worker at {address} " in str(mid_run.value)
    with pytest.raises(CovmodelError, match=cause):  # before the inputs are read: these do not even exist
        run_cohort(RunOptions([tmp_path / "absent.tsv"], tmp_path / "out"), ClusterOptions(scheduler=processes.address))
    dismiss(client, worker)
    with watch.stage():
        assert pool.submit(abs, -1).result() == 1


@needs_linux
def test_a_worker_that_cannot_see_the_store_is_named(processes, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    private = "/proc/self/cwd"  # as on a host's own disk, each process finds another folder there
    with read_cohort(counts(), scratch=private) as cohort, pytest.raises(CovmodelError) as refusal:
        Workspace(cohort, client).call()
    assert f"The worker at {joined(client, processes.lasting)} " in str(refusal.value)
    assert "cannot be seen" in str(refusal.value)
    with pytest.raises(CovmodelError, match="cannot be seen"):
        check_workers(client, Path(private), "auto")
    assert os.listdir() == []


@needs_linux
def test_a_worker_that_cannot_write_is_named(client):
    _, watch = watched(client, Path("/proc"))
    with pytest.raises(CovmodelError, match=r"worker at tcp.* /proc cannot be written"), watch.stage():
        pass


def test_a_scheduler_with_another_version_or_python_is_named(client, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "source_version", lambda: "99.0")
    with pytest.raises(CovmodelError, match=r"scheduler at tcp.* another version.* 99\.0"):
        check_workers(client, tmp_path, "auto")
    with monkeypatch.context() as patch, pytest.raises(CovmodelError, match=r"runs Python .* the driver 3\.99"):
        patch.setattr(workers, "PYTHON", "3.99.")
        check_workers(client, tmp_path, "auto")


@pytest.mark.parametrize("needs", ["CLIENT_ATTRIBUTES", "SCHEDULER_ATTRIBUTES", "WORKER_ATTRIBUTES"])
def test_a_dask_whose_private_api_has_changed_is_refused_before_any_work(client, tmp_path, monkeypatch, needs):
    monkeypatch.setattr(dask_internals, needs, ("renamed_since",))
    _, watch = watched(client, tmp_path)
    with pytest.raises(DependencyError, match=r"renamed_since.* pip install 'distributed=="), watch.stage():
        pytest.fail("The stage began.")


def test_the_memory_budget_follows_the_smallest_worker(client):
    assert measure_memory_budget(Pool(client, 1), "cpu").resident_bytes == len(client.nthreads()) * 3 * 10**9 // 4


def test_an_interruption_waits_for_running_tasks_and_spares_those_of_others(client, tmp_path):
    def slow(path):
        path.with_suffix(".begun").touch()
        time.sleep(0.5)
        path.touch()

    pool, watch = watched(client, tmp_path)
    others = client.submit(np.ones, 3)
    with pytest.raises(KeyboardInterrupt), watch.stage():
        held = pool.map(slow, [tmp_path / str(number) for number in range(50)])
        held.append(pool.submit(str, pool.submit(str, held[-1])))  # no future holds the task between
        pool.start()
        eventually(lambda: os.listdir(tmp_path))
        raise KeyboardInterrupt
    begun = sorted(path.stem for path in tmp_path.glob("*.begun"))
    ended = sorted(path.name for path in tmp_path.glob("*[0-9]"))
    assert ended == begun
    assert len(begun) < 50
    assert client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)) == [others.key]
    assert others.result().sum() == 3


def test_a_cluster_without_workers_or_scheduler_ends_the_run(tmp_path, capfd):
    with Processes(tmp_path) as processes:
        scheduler = processes.scheduler()
        with dask.config.set({"covmodel.worker-wait": "0.2s"}), pytest.raises(CovmodelError, match="no workers"):
            connect(scheduler=processes.address).__enter__()

        worker = processes.worker()  # as from a queue: the run waits for it
        with connect(scheduler=processes.address) as client:
            pool, watch = watched(client, tmp_path)
            with watch.stage():
                pass
            with (
                dask.config.set({"covmodel.worker-wait": "0.2s"}),
                pytest.raises(CovmodelError, match="all were lost"),
                watch.stage(),
            ):
                worker.kill()
                pool.submit(time.sleep, PATIENCE).result(PATIENCE)

            processes.worker()
            with pytest.raises(CovmodelError, match=r"scheduler at tcp.* was lost"), watch.stage():
                scheduler.kill()
                pool.submit(time.sleep, PATIENCE).result(PATIENCE)
    assert capfd.readouterr().err == ""


# The command, with a fault once its tasks have begun to write the evidence. A terminal signals the whole group.
FAULTY_RUN = """
import glob, os, resource, signal, sys
from covmodel.blocks.pool import Pool
from covmodel.cli import main

def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

def strike(pool):
    if fault == "SIGKILL":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault != "full":
        os.killpg(0, getattr(signal, fault))
    elif pool.client:
        pool.client.run(fill_disk)
    else:
        fill_disk()

def submit_and_strike(pool, *given, **named):
    future = submit(pool, *given, **named)
    if fault == "SIGKILL" or glob.glob("covmodel-*/**/evidence", recursive=True):
        Pool.submit = submit
        strike(pool)
    return future

fault, *arguments = sys.argv[1:]
submit = Pool.submit
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
Pool.submit = submit_and_strike
main(arguments)
"""


def run_with_fault(folder, fault, *options):
    """Return the command's exit status and messages, once every process has ended."""
    (folder / "tmp").mkdir()
    command = [sys.executable, "-c", FAULTY_RUN, fault, "run", counts(), "-o", "out", *options]
    environment = os.environ | {"TMPDIR": str(folder / "tmp")}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as driver:
        try:
            _, errors = driver.communicate(timeout=PATIENCE)
            eventually(lambda: not alive_in_session(driver.pid))
        finally:
            for stray in alive_in_session(driver.pid):
                stray.kill()
    assert not (folder / "out").exists()
    if fault != "SIGKILL":
        assert set(os.listdir(folder)) <= {"tmp", "out.checkpoint"} and os.listdir(folder / "tmp") == []
    # Progress is left out, and so is Python's note that it has cleaned up after a worker that was signalled too.
    messages = [line for line in errors.splitlines() if not line.startswith("[") and "resource_tracker" not in line]
    return driver.returncode, messages


@pytest.mark.parametrize(
    ("where", "fault"),
    [
        ("--threads", "SIGINT"),  # and SIGTERM in test_cli.py
        ("--threads", "full"),
        ("--workers", "SIGINT"),
        ("--workers", "SIGTERM"),
        ("--scheduler", "SIGTERM"),
        ("--scheduler", "full"),
    ],
)
def test_an_interruption_or_a_full_disk_leaves_nothing(processes, client, tmp_path, where, fault):
    expected_calls()  # compiles the kernels
    value = processes.address if where == "--scheduler" else "1"
    try:
        status, errors = run_with_fault(tmp_path, fault, where, value)
    finally:
        client.run(exec, "from resource import *; setrlimit(RLIMIT_FSIZE, getrlimit(RLIMIT_FSIZE)[1:] * 2)")
    if fault == "full":
        assert status == 1 and len(errors) == 1, errors
        assert errors[0].startswith(f"error: {tmp_path}") and "File too large" in errors[0]
    else:
        assert (status, errors) == (128 + getattr(signal, fault), [])

    def tasks_and_plugins(dask_scheduler):
        return [*dask_scheduler.tasks, *dask_scheduler.worker_plugins]

    eventually(lambda: client.run_on_scheduler(tasks_and_plugins) == ["shuffle"])  # Dask's own plugin


def test_local_workers_end_when_the_driver_is_killed(tmp_path):
    status, errors = run_with_fault(tmp_path, "SIGKILL", "--workers", "1")
    assert status == -signal.SIGKILL and "Traceback" not in str(errors)
