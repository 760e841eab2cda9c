"""cluster/hosts.sh between four hosts on a network of their own, with workers that are cut off or killed."""

import glob
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from covmodel import Result
from covmodel.simulate.cohort import simulate
from covmodel.simulate.files import write_simulation
from tests.support.commands import command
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

require("openssl")

HOSTS = SCRIPTS / "hosts.sh"
# The scheduler runs on the head, the driver on the desk, and a worker on each node.
HEAD = "192.0.2.1"
DESK = "192.0.2.2"
NODES = ("192.0.2.11", "192.0.2.12")


class Cluster(ExitStack):
    """The hosts, joined by a bridge on the head, with their scheduler and workers. `project` is the shared storage."""

    def __init__(self, folder, step):
        super().__init__()
        self.folder = folder
        self.keys = folder / "dask"
        self.project = folder / "project"
        self.out = self.project / "out"
        self.late_write = LateWrite(folder, step)
        self.hosts = {}
        self.workers = {}

    def connect_hosts(self):
        head = self.enter_context(Host(HEAD))
        head.ip("link add name eth0 type bridge")
        self.hosts[HEAD] = head
        for number, address in enumerate([DESK, *NODES]):
            host = self.enter_context(Host(address))
            head.ip(f"link add name port{number} type veth peer name eth0 netns {host.name}")
            head.ip(f"link set port{number} master eth0 up")
            self.hosts[address] = host
        for address, host in self.hosts.items():
            host.ip(f"address add {address}/24 dev eth0")
            host.ip("link set eth0 up")

    def start_dask(self):
        self.project.mkdir()
        subprocess.run([HOSTS, "keys", self.keys], check=True, capture_output=True)
        self.scheduler = self.start(HEAD, "scheduler", "--host", HEAD)
        for address in NODES:
            where = ["--host", address] if address == NODES[0] else ["--interface", "eth0"]
            self.workers[address] = self.start(address, "worker", *where, "--nthreads", 1, **self.late_write.variables)
        wait_until(lambda: self.scheduler.log.read_text().count("Register worker") == len(NODES), self.scheduler)

    def start(self, address, role, *options, **variables):
        log = self.folder / f"{role}-{address}.log"
        return self.hosts[address].start(log, HOSTS, role, self.keys, *options, **variables)

    def run(self, *options):
        return self.start(DESK, "run", counts(), "-o", self.out, *options)

    def set_link(self, address, state):
        """While a host's link is down, packets vanish and nobody is told."""
        self.hosts[address].ip(f"link set eth0 {state}")

    def has_dropped(self, address):
        return f"Remove worker addr: tls://{address}:" in self.scheduler.log.read_text()

    def assert_succeeds(self, run):
        struck = time.monotonic()
        assert run.wait(PATIENCE) == 0, run.log.read_text()
        print(f"The run ended after another {time.monotonic() - struck:.0f} s.")
        assert "Traceback" not in run.log.read_text()
        self.assert_is_whole()

    def assert_is_whole(self):
        assert_same_files(self.out, on_threads())
        assert os.listdir(self.project) == ["out"]
        Result.load(self.out)  # which checks the files against their checksums


@pytest.fixture
def step():
    """The step of the run in which a worker is held."""
    return "calling"


@pytest.fixture
def cluster(tmp_path, step):
    on_threads()  # compiles the kernels
    with Cluster(tmp_path, step) as cluster:
        cluster.connect_hosts()
        cluster.start_dask()
        yield cluster


def test_a_short_cut_loses_no_worker_and_each_host_listens_only_on_its_own_address(cluster):
    run = cluster.run()
    held = cluster.late_write.wait(run)
    for address, host in cluster.hosts.items():
        assert host.listens_on() == (set() if address == DESK else {address, "127.0.0.1"})
    cluster.set_link(held.ip, "down")
    cluster.late_write.release()
    time.sleep(5)
    cluster.set_link(held.ip, "up")
    cluster.assert_succeeds(run)
    assert not cluster.has_dropped(held.ip)


def test_a_worker_is_cut_off_during_the_fit(cluster):
    cluster.late_write.release()
    run = cluster.run("--checkpoint-every", 0)
    wait_until(Path(f"{cluster.out}.checkpoint").exists, run)
    cluster.set_link(NODES[0], "down")
    cluster.assert_succeeds(run)
    assert cluster.has_dropped(NODES[0])


@pytest.mark.parametrize(("step", "link"), [("saving", "up"), ("calling", "down")])
def test_a_worker_is_killed_as_it_writes(cluster, link):
    run = cluster.run()
    held = cluster.late_write.wait(run)
    cluster.set_link(held.ip, link)
    signal_all(cluster.workers[held.ip], signal.SIGKILL)
    cluster.assert_succeeds(run)


@pytest.mark.parametrize(
    ("step", "sign"),
    [("reading", "out.checkpoint"), ("calling", "covmodel-*/**/calls.vcf.gz"), ("saving", "out")],
    ids=["counts during the fit", "evidence after the VCF", "calls after the run"],
)
def test_a_worker_that_was_given_up_comes_back_and_writes(cluster, sign):
    run = cluster.run("--checkpoint-every", 0)
    held = cluster.late_write.wait(run)
    worker = cluster.workers[held.ip]
    cluster.set_link(held.ip, "down")
    signal_all(worker, signal.SIGSTOP)  # or it would notice the cut, and end before it has written
    cluster.late_write.release()
    wait_until(lambda: glob.glob(sign, root_dir=cluster.project, recursive=True), run)
    run.send_signal(signal.SIGSTOP)  # so that the run gets no further first
    assert cluster.has_dropped(held.ip) and not cluster.late_write.has_resumed()

    cluster.set_link(held.ip, "up")
    signal_all(worker, signal.SIGCONT)
    wait_until(cluster.late_write.has_resumed)
    worker.wait(PATIENCE)  # it learns that it was given up
    run.send_signal(signal.SIGCONT)
    cluster.assert_succeeds(run)


def test_a_driver_that_is_cut_off_ends_with_an_error(cluster):
    run = cluster.run()
    cluster.late_write.wait(run)
    cluster.set_link(DESK, "down")
    cluster.late_write.release()
    assert run.wait(PATIENCE) == 1
    assert "Traceback" not in run.log.read_text()
    assert run.log.read_text().splitlines()[-1].startswith(f"error: The Dask scheduler at tls://{HEAD}:8786 was lost")
    assert set(os.listdir(cluster.project)) <= {"out.checkpoint"}


def test_call_update_and_validate_give_what_they_give_on_threads(cluster, tmp_path):
    cluster.late_write.release()
    write_simulation(simulate(40, 2000), tmp_path)
    table = pd.read_csv(tmp_path / "counts.tsv.gz", sep="\t", dtype=str)
    table.iloc[:, :-10].to_csv(tmp_path / "old.tsv", sep="\t", index=False)
    table.drop(columns=table.columns[-40:-10]).to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    command(f"run {tmp_path}/old.tsv -o {tmp_path}/old")
    for name, *options in (["call"], ["update"], ["validate", "--rounds", "1"]):
        arguments = [f"{tmp_path}/new.tsv", "--model", f"{tmp_path}/old/model", *options]
        command(f"{name} {' '.join(arguments)} --threads 1 -o {tmp_path / name}")
        process = cluster.start(DESK, name, *arguments, "-o", cluster.project / name)
        assert process.wait(PATIENCE) == 0, process.log.read_text()
        assert_same_files(cluster.project / name, tmp_path / name)
    assert sorted(os.listdir(cluster.project)) == ["call", "update", "validate"]
