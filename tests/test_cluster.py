"""Real Dask processes, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, Scheduler, SpecCluster

from covmodel.blocks import cluster
from covmodel.blocks.cluster import connect
from covmodel.errors import CovmodelError
from covmodel.io.simulation import write_simulation
from covmodel.simulate import simulate

SCRIPTS = Path(__file__).parents[1] / "cluster"
RUN = ["-m", "covmodel", "run"]


@contextmanager
def dask_process(folder, *arguments):
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", "scheduler.json", *loopback]
    with open(folder / "dask.log", "a") as log:
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A scheduler and two workers. They run in a folder of their own, so a relative path would not reach them."""
    folder = tmp_path_factory.mktemp("dask")
    worker = ["worker", "--no-nanny", "--nthreads", "1"]
    with dask_process(folder, "scheduler", "--port", "0"), dask_process(folder, *worker), dask_process(folder, *worker):
        with Client(scheduler_file=str(folder / "scheduler.json"), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address


@pytest.fixture(scope="module")
def calls_of(tmp_path_factory):
    """Run a program on one simulated cohort, and return its calls."""
    cohort = tmp_path_factory.mktemp("cohort")
    write_simulation(simulate(20, 1000), cohort)

    def run(*program):
        folder = tmp_path_factory.mktemp("run")
        command = [sys.executable, *program, cohort / "counts.tsv.gz", "-o", "out"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        assert "distributed." not in done.stderr
        assert os.listdir(folder) == ["out"]
        return pd.read_csv(folder / "out" / "calls.tsv", sep="\t")

    return run


@pytest.fixture(scope="module")
def in_process(calls_of):
    calls = calls_of(*RUN)
    assert (calls["filter"] == "PASS").sum() > 20
    return calls


def test_no_cluster_unless_asked():
    with connect() as client:
        assert client is None


def test_workers_and_scheduler_exclude_each_other():
    with pytest.raises(CovmodelError, match="only one"):
        connect(2, "tcp://127.0.0.1:0")


def test_a_local_cluster_shares_threads_listens_on_loopback_and_leaves_no_worker():
    with connect(workers=2, threads=5) as client:
        assert list(client.nthreads().values()) == [2, 2]
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        for worker in workers:
            worker.send_signal(signal.SIGINT)  # Ctrl-C is the driver's to act on
        assert set(client.run(os.getpid).values()) == {worker.pid for worker in workers}
        for process in (psutil.Process(), *workers):
            listening = [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
            assert len(listening) >= 2  # Dask's own port and the HTTP port
            assert set(listening) == {"127.0.0.1"}
    assert not psutil.wait_procs(workers, timeout=30)[1]


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{port}", "nonsense://127.0.0.1:{port}", "127.0.0.1:port"])
def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch, form):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and never listening
        with (
            pytest.raises(CovmodelError, match="Cannot reach"),
            connect(scheduler=form.format(port=silent.getsockname()[1])),
        ):
            pass


def test_a_scheduler_without_workers_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_WAIT_SECONDS", 0.2)
    options = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        SpecCluster(scheduler={"cls": Scheduler, "options": options}) as empty,
        pytest.raises(CovmodelError, match="no workers"),
        connect(scheduler=empty.scheduler_address),
    ):
        pass


def test_a_joined_cluster_outlives_its_client(address):
    for _ in range(2):
        with connect(scheduler=address) as client:
            assert len(client.nthreads()) == 2
            assert client.submit(sum, [1, 2]).result() == 3


@pytest.mark.parametrize("program", [[*RUN, "--workers"], [SCRIPTS / "local.py"]], ids=["command", "script"])
def test_local_workers_give_the_same_calls(calls_of, in_process, program):
    pd.testing.assert_frame_equal(calls_of(*program, "2"), in_process)


@pytest.mark.parametrize("program", [[*RUN, "--scheduler"], [SCRIPTS / "on_scheduler.py"]], ids=["command", "script"])
def test_a_running_cluster_gives_the_same_calls(calls_of, in_process, address, program):
    pd.testing.assert_frame_equal(calls_of(*program, address), in_process)
