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
    """Return the path of a small cohort's count matrix."""
    write_simulation(simulate(12, 400), Path(_folder.name))
    return str(Path(_folder.name, "counts.tsv.gz"))


@cache
def expected_calls():
    """Return the bytes of that cohort's calls.tsv, from a run without a cluster."""
    with read_cohort(counts()) as cohort:
        result = Workspace(cohort, threads=1).save(Path(_folder.name, "out"))
    assert (result.calls["filter"] == "PASS").sum() > 10
    return Path(_folder.name, "out", "calls.tsv").read_bytes()


def files_of(result):
    """Return the content of a result's files, but for those that hold times or dates."""
    contents = {}
    for path in result.rglob("*"):
        holds_times = path.name in ("run.json", "run.log") or path.suffix in (".html", ".npz")
        if path.is_file() and not holds_times:
            contents[path.relative_to(result)] = path.read_bytes()
    return contents


def eventually(condition):
    """Call a function until it returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline
        time.sleep(0.05)


def listens_on(process):
    """Return the addresses on which a process listens."""
    return [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]


def alive_in_session(leader):
    """Return what is left of a process that was started in a new session, and of all that it started."""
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
        self.folder = folder
        self.file = folder / "scheduler.json"

    def start(self, *command, **variables):
        """Start a command with further environment variables. It is killed when the context ends."""
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder), "PATH": tools} | variables
        with open(self.folder / "dask.log", "a") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def scheduler(self):
        """Start a scheduler on a free port."""
        return self._dask("scheduler", "--port", "0")

    def worker(self, *options, **variables):
        """Start a worker of one thread, which nothing restarts."""
        return self._dask("worker", "--no-nanny", "--nthreads", "1", *options, **variables)

    def _dask(self, *arguments, **variables):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        return self.start(
            sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file, *loopback, **variables
        )

    @property
    def address(self):
        """The scheduler's address, once it has started."""
        eventually(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        return json.loads(self.file.read_text())["address"]


def addresses(client):
    """Return the workers' addresses by process id."""
    return {pid: address for address, pid in client.run(os.getpid, on_error="ignore").items()}


def joined(client, worker):
    """Return the address of a worker's process, once it has joined."""
    return eventually(lambda: addresses(client).get(worker.pid))
