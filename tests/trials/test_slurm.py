"""cluster/slurm.py on a real SLURM of one node, whose daemons run on a host that has only loopback.

On Debian: apt-get install slurmctld slurmd slurm-client munge. The trial uses none of the system's own settings.
"""

import os
import secrets
import signal
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.trials.support import (
    PATIENCE,
    SCRIPTS,
    Host,
    LateWrite,
    assert_same_files,
    counts,
    on_threads,
    require,
    signal_all,
    wait_until,
)

require("munged", "slurmctld", "slurmd", "sbatch")

CONFIGURATION = """
ClusterName=trial
SlurmctldHost={node}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={node} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""


@dataclass(frozen=True)
class Slurm:
    """The host on which SLURM runs, and the variables by which its programs find it."""

    host: Host
    variables: dict[str, str]

    def output(self, *words):
        return self.host.output(*words, **self.variables)

    def jobs(self, states="PENDING,RUNNING,COMPLETING"):
        return self.output("squeue", "--noheader", "--format=%A", f"--states={states}").split()

    def start(self, folder, *options, arguments=(), **variables):
        """Start a run in a folder. Later options replace earlier ones."""
        script = [sys.executable, SCRIPTS / "slurm.py", "--jobs", 1, "--cores", 1, "--memory", "3GB", *options]
        if "--interface" not in options and "--host" not in options:
            script += ["--host", "127.0.0.1"]
        words = [*script, "--", "run", counts(), "-o", "project/out", *arguments]
        (folder / "project").mkdir(exist_ok=True)
        return self.host.start(folder / "run.log", *words, **self.variables, **variables)

    def assert_ends(self, run, status):
        """Check that a run ends so, and leaves no job, key or temporary folder. Return all but its progress."""
        struck = time.monotonic()
        assert run.wait(PATIENCE) == status, run.log.read_text()
        print(f"The run ended after another {time.monotonic() - struck:.0f} s.")
        assert self.jobs("PENDING,RUNNING") == []
        wait_until(lambda: not self.jobs())
        folder = run.log.parent
        assert not list(folder.glob(".covmodel-*"))
        if status == 0:
            assert os.listdir(folder / "project") == ["out"]
            assert_same_files(folder / "project" / "out", on_threads())
        else:
            assert set(os.listdir(folder / "project")) <= {"out.checkpoint"}
        lines = run.log.read_text().splitlines()
        assert not any("Traceback" in line for line in lines), run.log.read_text()
        return "\n".join(line for line in lines if not line.startswith("[") and "Waiting up to" not in line)


@pytest.fixture(scope="module")
def daemons():
    on_threads()  # compiles the kernels
    with TemporaryDirectory(prefix="covmodel-slurm-") as name, Host("slurm") as host:
        host.ip("address add 127.0.0.2/8 dev lo")  # SLURM resolves no address on a host that has only 127.0.0.1
        folder = Path(name)
        folder.chmod(0o711)  # munged insists that all can reach its socket
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        node = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(node=node, folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # which makes no cgroup unless it is used
        (folder / "spool").mkdir()
        slurm = Slurm(host=host, variables={"SLURM_CONF": str(folder / "slurm.conf")})

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munged = host.start(folder / "munged.log", "munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, munged)
        controller = host.start(folder / "slurmctld.log", "slurmctld", "-D", **slurm.variables)
        wait_until(host.listens_on, controller)
        node_daemon = host.start(folder / "slurmd.log", "slurmd", "-D", **slurm.variables)
        wait_until(lambda: "idle" in slurm.output("sinfo", "--noheader", "--format=%t").split(), node_daemon)
        assert host.listens_on() == {"127.0.0.1"}
        yield slurm


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.output("scancel", "--me")


def test_a_run_listens_only_where_it_is_told_to_and_outlives_a_cancelled_job(slurm, tmp_path):
    late_write = LateWrite(tmp_path)
    run = slurm.start(tmp_path, "--jobs", 3, **late_write.variables)  # the node has room for two at a time
    held = late_write.wait(run)
    assert slurm.host.listens_on() == {"127.0.0.1"}
    assert len(slurm.jobs("PENDING")) == 1
    slurm.output("scancel", held.job)
    slurm.assert_ends(run, 0)


def test_a_run_whose_job_reaches_its_time_limit_says_so_and_can_be_resumed(slurm, tmp_path):
    late_write = LateWrite(tmp_path)
    run = slurm.start(tmp_path, "--walltime", "00:01:00", arguments=["--checkpoint-every", 0], **late_write.variables)
    held = late_write.wait(run)
    assert slurm.assert_ends(run, 1).startswith(f"error: All SLURM jobs have ended ({held.job})")
    assert "DUE TO TIME LIMIT" in (tmp_path / f"slurm-{held.job}.out").read_text()
    assert os.listdir(tmp_path / "project") == ["out.checkpoint"]
    slurm.assert_ends(slurm.start(tmp_path, "--interface", "lo", arguments=["--resume"]), 0)


def test_a_run_waits_for_a_job_in_the_queue_until_that_is_cancelled(slurm, tmp_path):
    run = slurm.start(tmp_path, "--queue", "closed", SQUEUE_STATES="RUNNING")
    wait_until(lambda: "Waiting up to" in run.log.read_text(), run)
    slurm.output("scancel", *slurm.jobs())
    assert slurm.assert_ends(run, 1).startswith("error: All SLURM jobs have ended")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_in_mid_run_cancels_the_jobs(slurm, tmp_path, number):
    late_write = LateWrite(tmp_path)
    run = slurm.start(tmp_path, **late_write.variables)
    late_write.wait(run)
    signal_all(run, number)
    late_write.release()
    assert slurm.assert_ends(run, 128 + number) == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("n_jobs", [1, 50], ids=["in the queue", "while submitting"])
def test_an_interruption_before_any_work_cancels_the_jobs(slurm, tmp_path, number, n_jobs):
    run = slurm.start(tmp_path, "--queue", "closed", "--jobs", n_jobs)
    wait_until(slurm.jobs, run)
    signal_all(run, number)
    assert slurm.assert_ends(run, 128 + number) == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--queue", "absent"], "SLURM refused a job.\nsbatch: error: invalid partition"),
        (["--memory", "1TB"], "SLURM refused a job.\nsbatch: error: Memory specification can not be satisfied"),
        (["--walltime", "soon"], "SLURM refused a job.\nsbatch: error: Invalid --time"),
        (["--memory", "much"], "Could not interpret 'much'"),
        (["--interface", "absent"], "This host has lo (127.0.0.1)"),
    ],
)
def test_a_refusal_is_a_clear_error(slurm, tmp_path, options, message):
    printed = slurm.assert_ends(slurm.start(tmp_path, "--jobs", 2, *options), 1)
    assert printed.startswith("error: ") and message in printed
