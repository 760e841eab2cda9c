"""What the trials share: hosts that are network namespaces of this machine, and a cohort of several blocks.

The trials take minutes, and need root. To run them: COVMODEL_TRIALS=1 pytest tests/trials --durations 0
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulation
from tests.support.clusters import ROOT, files_of
from tests.support.commands import command

SCRIPTS = ROOT / "cluster"
PATIENCE = 300  # only a failing trial waits this long
# For each step of a run in which workers write, the mode and path of such a file.
FILE_BY_STEP = {"reading": "xb */project/*", "calling": "wb */evidence/*", "saving": "r+b */calls.tsv"}
_folder = TemporaryDirectory(prefix="covmodel-trials-")


def require(*programs):
    """Skip the calling module unless its trials were asked for, and can run here."""
    missing = [program for program in ("ip", "ss", *programs) if not shutil.which(program)]
    if not os.environ.get("COVMODEL_TRIALS"):
        pytest.skip("it takes minutes: set COVMODEL_TRIALS=1", allow_module_level=True)
    if missing:
        pytest.skip(f"it needs {', '.join(missing)}", allow_module_level=True)
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("it needs the right to make network namespaces", allow_module_level=True)


@cache
def counts():
    """Return the path of a count matrix that gives two workers several blocks."""
    write_simulation(simulate(60, 30_000), Path(_folder.name))
    return Path(_folder.name, "counts.tsv.gz")


@cache
def on_threads():
    """Return that cohort's result folder, from a run without a cluster."""
    out = Path(_folder.name, "out")
    command(f"run {counts()} -o {out} --threads 1")
    assert (out / "calls.tsv").read_text().count("PASS") > 100
    return out


def assert_same_files(out, expected):
    found = files_of(out)
    wanted = files_of(expected)
    assert [str(name) for name in found | wanted if found.get(name) != wanted.get(name)] == []


def wait_until(condition, running=None):
    """Wait until a function returns something true, which must be before the process `running` ends."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert running is None or running.poll() is None or condition(), running.log.read_text()
        assert time.monotonic() < deadline
        time.sleep(0.2)


def signal_all(process, number):
    """Send a signal to a process that a host has started, and to its children."""
    os.killpg(process.pid, number)


class LateWrite:
    """The trial's side of late_write.py."""

    def __init__(self, folder, step="calling"):
        self.folder = folder
        preload = [str(Path(__file__).with_name("late_write.py"))]
        self.variables = {
            "COVMODEL_TRIAL": str(folder),
            "COVMODEL_TRIAL_FILE": FILE_BY_STEP[step],
            "DASK_DISTRIBUTED__WORKER__PRELOAD": repr(preload),
        }

    def wait(self, run):
        """Return the `ip` and `job` of the worker that is held, once one is."""
        wait_until((self.folder / "held").exists, run)
        return SimpleNamespace(**json.loads((self.folder / "held").read_text()))

    def release(self):
        (self.folder / "released").touch()

    def has_resumed(self):
        return (self.folder / "resumed").exists()


class Host(ExitStack):
    """A network namespace, which at first has only its own loopback. It ends with all that runs in it."""

    def __init__(self, name):
        super().__init__()
        self.name = f"covmodel-{os.getpid()}-{name}"
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)
        self.callback(self._kill_all)
        self.ip("link set lo up")

    def ip(self, words):
        """Run the program `ip` for this host."""
        subprocess.run(["ip", "-netns", self.name, *words.split()], check=True)

    def output(self, *words, **variables):
        """Run a program to its end, and return what it prints."""
        words = ["ip", "netns", "exec", self.name, *words]
        return subprocess.run(words, env=os.environ | variables, check=True, capture_output=True, text=True).stdout

    def start(self, log, *words, **variables):
        """Start a program in the folder of its log. It has a process group of its own, as in a terminal."""
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": tools, "DASK_TEMPORARY_DIRECTORY": _folder.name} | variables
        # A shell's background job would hand down SIGINT ignored.
        words = ["ip", "netns", "exec", self.name, "env", "--default-signal=INT", *map(str, words)]
        with open(log, "w") as file:
            process = subprocess.Popen(
                words, cwd=log.parent, env=environment, stdout=file, stderr=file, process_group=0
            )
        process.log = log
        return process

    def listens_on(self):
        """Return the addresses, without their ports, on which anything listens."""
        lines = self.output("ss", "--listening", "--tcp", "--numeric", "--no-header").splitlines()
        return {line.split()[3].rpartition(":")[0] for line in lines}

    def pids(self):
        """Return the ids of the processes that run on this host."""
        listing = subprocess.run(["ip", "netns", "pids", self.name], check=True, capture_output=True)
        return [int(pid) for pid in listing.stdout.split()]

    def _kill_all(self):
        for pid in self.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
