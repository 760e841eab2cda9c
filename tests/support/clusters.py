"""Real Dask processes, all on loopback, and a small cohort to run on them."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from covmodel import Workspace, read_cohort
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulation

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # only a failing test waits this long
_folder = TemporaryDirectory(prefix="covmodel-tests-")


@cache
def counts():
    write_simulation(simulate(12, 400), Path(_folder.name))
    return str(Path(_folder.name, "counts.tsv.gz"))


@cache
def expected_calls():
    """The bytes of calls.tsv, without a cluster."""
    with read_cohort(counts()) as cohort:
        result = Workspace(cohort, threads=1).save(Path(_folder.name, "out"))
    assert (result.calls["filter"] == "PASS").sum() > 10
    return Path(_folder.name, "out", "calls.tsv").read_bytes()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def listens_on(process):
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def alive_in_session(leader):
    """What is left of a process that was started in a new session, and of all that it started."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Processes(ExitStack):
    """A scheduler and its workers. They run in a folder of their own, so a relative path would not reach them."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.file = folder, folder / "scheduler.json"

    def start(self, *command, **variables):
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder), "PATH": tools} | variables
        with open(self.folder / "dask.log", "a") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def scheduler(self):
        return self._dask("scheduler", "--port", "0")

    def worker(self, *options, **variables):
        return self._dask("worker", "--no-nanny", "--nthreads", "1", *options, **variables)

    def _dask(self, *arguments, **variables):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        return self.start(
            sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *loopback, **variables
        )

    @property
    def address(self):
        eventually(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        return json.loads(self.file.read_text())["address"]


def addresses(client):
    return {pid: address for address, pid in client.run(os.getpid, on_error="ignore").items()}


def joined(client, worker):
    """The address of a worker's process, once it has joined."""
    return eventually(lambda: addresses(client).get(worker.pid))
