"""Starting and joining clusters, TLS, and the set-ups in cluster/."""

import logging
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import dask.config
import psutil
import pytest
from distributed import LocalCluster, Security

import covmodel
from covmodel import cli
from covmodel.blocks.cluster import connection, local
from covmodel.blocks.cluster.connection import connect
from covmodel.blocks.cluster.watch import Watch
from covmodel.blocks.memory import measure_memory_budget
from covmodel.blocks.pool import Pool
from covmodel.errors import CovmodelError
from tests.support.clusters import (
    PATIENCE,
    ROOT,
    Processes,
    alive_in_session,
    counts,
    eventually,
    expected_calls,
    listens_on,
)

SCRIPTS = ROOT / "cluster"
HOSTS = SCRIPTS / "hosts.sh"


def make_keys(folder):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subprocess.run([HOSTS, "keys", folder], check=True, capture_output=True)
    return {"tls_ca_file": folder / "cert.pem", "tls_cert": folder / "cert.pem", "tls_key": folder / "key.pem"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A scheduler and a worker as hosts.sh starts them, its keys, and those of a stranger."""
    folder = tmp_path_factory.mktemp("tls")
    keys = make_keys(folder / "ours")
    strangers = make_keys(folder / "theirs")
    with Processes(folder / "ours") as processes:
        scheduler = processes.start(HOSTS, "scheduler", processes.folder, "--host", "127.0.0.1", "--port", "0")
        worker_options = ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "1"]
        worker = processes.start(HOSTS, "worker", processes.folder, *worker_options)
        with connect(scheduler=processes.address, **keys):
            pass
        yield SimpleNamespace(
            address=processes.address, processes=processes, started=[scheduler, worker], keys=keys, strangers=strangers
        )


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Run a script of cluster/ in this process, from an empty folder, and return its exit status."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    for name in cli.THREAD_VARIABLES:
        monkeypatch.setenv(name, os.environ.get(name, "1"))

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        code = compile((SCRIPTS / name).read_text(), name, "exec")
        status = 0
        try:
            exec(code, {"__name__": "__main__"})
        except SystemExit as stop:
            status = stop.code
        assert sys.argv == [name, *arguments]
        return status

    return run


def assert_is_private(processes, http_ports):
    """Ports are on loopback, and those that ask for no certificate have no pages."""
    ports = [port for process in processes for port in listens_on(process)]
    assert {port.ip for port in ports} == {"127.0.0.1"}
    assert http_ports and set(http_ports) < {port.port for port in ports}
    for port in http_ports:
        for page in ("/health", "/json/identity.json", "/info/main/logs.html"):
            http = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            http.request("GET", page)
            assert http.getresponse().status == 404
            http.close()


def http_ports(client):
    of_workers = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    return [client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_server.port), *of_workers]


def test_the_names_that_copies_of_the_scripts_import_stay():
    names_by_module = {
        "covmodel.blocks.cluster": ["connect", "private_cluster", "NO_HTTP_PAGES", "quiet_dask"],
        "covmodel.io.atomic": ["check_destination", "existing_parent"],
    }
    for module, names in names_by_module.items():
        assert set(names) <= set(dir(import_module(module)))


def test_no_cluster_unless_asked():
    with covmodel.connect() as client:
        assert client is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:0"}, "only one"),
        ({"scheduler": "tcp://127.0.0.1:0", "scheduler_file": "s.json"}, "only one"),
        ({"workers": 2, "tls_cert": "cert.pem"}, "for joining a cluster"),
        ({"scheduler_file": "absent.json"}, "absent.json: No such file"),
        ({"scheduler_file": __file__}, "holds no address"),
        ({"scheduler": "tls://127.0.0.1:0"}, "needs --tls-ca-file and --tls-cert"),
        ({"scheduler": "tcp://127.0.0.1:0", "tls_key": "key.pem"}, "not encrypted"),
    ],
)
def test_options_that_cannot_work_are_refused_before_connecting(options, message):
    with pytest.raises(CovmodelError, match=message):
        connect(**options)


@pytest.mark.parametrize("setting", [{"tls.ca-file": "ca.pem"}, {"tls.client.cert": "a"}, {"require-encryption": True}])
def test_tls_in_dasks_configuration_never_goes_in_the_clear(setting):
    with (
        dask.config.set({f"distributed.comm.{name}": value for name, value in setting.items()}),
        pytest.raises(CovmodelError, match=r"configuration .* not encrypted"),
    ):
        connect(scheduler="tcp://127.0.0.1:0")


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{port}", "nonsense://127.0.0.1:{port}", "127.0.0.1:port"])
def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch, form):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and never listening
        with (
            pytest.raises(CovmodelError, match="Cannot reach"),
            connect(scheduler=form.format(port=silent.getsockname()[1])),
        ):
            pass


def test_a_local_cluster_is_private_and_leaves_no_worker(tmp_path):
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), connect(workers=2, threads=5) as client:
        intervals = client.run(lambda dask_worker: dask_worker.batched_stream.interval)
        assert list(intervals.values()) == [local.BATCH_SECONDS] * 2
        assert list(client.nthreads().values()) == [2, 2]
        assert 0 < measure_memory_budget(Pool(client, 1), "cpu").resident_bytes <= psutil.virtual_memory().total // 4
        other = Security.temporary()
        keys = {"tls_ca_file": other.tls_ca_file, "tls_cert": other.tls_client_cert, "tls_key": other.tls_client_key}
        with pytest.raises(CovmodelError, match="cannot be trusted"):
            connect(scheduler=client.scheduler.address, **keys).__enter__()

        pool = Pool(client, 1)
        with (
            pytest.raises(CovmodelError, match=r"died on the same task.* tls://127.0.0.1.* memory"),
            Watch(client, pool.tag, tmp_path, tmp_path, "cpu").stage(),
        ):
            pool.submit(os._exit, 1).result()
        client.wait_for_workers(2, timeout=PATIENCE)

        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        for worker in workers:
            worker.send_signal(signal.SIGINT)  # these are the driver's to act on, also after a worker's restart
            worker.send_signal(signal.SIGTERM)
        assert set(client.run(os.getpid).values()) == {worker.pid for worker in workers}
        assert_is_private([psutil.Process(), *workers], http_ports(client))
    _, alive = psutil.wait_procs(workers, timeout=PATIENCE)
    assert not alive


def test_clients_that_close_out_of_order_leave_dasks_settings_as_they_were(secured):
    def settings():
        names = ("scheduler", "temporary-directory", "distributed.worker.http.routes")
        return [dask.config.get(name, None) for name in names], logging.getLogger("distributed").level

    before = settings()
    joining = {"scheduler": secured.address, **secured.keys}
    blocks = [connect(workers=1), connect(**joining), connect(**joining)]
    for block in blocks:
        block.__enter__()
    during = dask.delayed(os.getpid)().compute()
    for block in blocks:
        block.__exit__(None, None, None)
    assert settings() == before
    assert during == dask.delayed(os.getpid)().compute() == os.getpid()


def test_hosts_script_runs_a_cohort_under_tls(secured, tmp_path):
    processes = secured.processes
    run = processes.start(HOSTS, "run", processes.folder, counts(), "-o", tmp_path / "out")
    assert run.wait(PATIENCE) == 0, (processes.folder / "dask.log").read_text()
    assert os.listdir(tmp_path) == ["out"]
    assert (tmp_path / "out" / "calls.tsv").read_bytes() == expected_calls()
    assert secured.address.startswith("tls://") and stat.S_IMODE(processes.folder.stat().st_mode) == 0o700
    with connect(scheduler=secured.address, **secured.keys) as client:  # the cluster outlives its clients
        assert_is_private([psutil.Process(process.pid) for process in secured.started], http_ports(client))


def test_tls_settings_come_from_dasks_variables_and_choose_the_protocol(secured):
    variables = {
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(secured.keys["tls_ca_file"]),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": str(secured.keys["tls_cert"]),
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": str(secured.keys["tls_key"]),
    }
    settings = dask.config.collect_env(variables)["distributed"]["comm"]["tls"]
    with (
        dask.config.set({"distributed.comm.tls": dask.config.merge(dask.config.get("distributed.comm.tls"), settings)}),
        connect(scheduler=secured.address.removeprefix("tls://")) as client,
    ):
        assert client.scheduler.address == secured.address
        assert client.submit(sum, [1, 2]).result() == 3


@pytest.mark.parametrize(
    ("swapped", "message"),
    [
        (["tls_ca_file"], "cannot be trusted.*--tls-ca-file"),
        (["tls_cert", "tls_key"], "refused the connection.*signed your --tls-cert"),
        (["tls_key"], "--tls-key must be the key of --tls-cert"),
    ],
)
def test_a_wrong_certificate_is_a_clear_error(secured, capfd, swapped, message):
    keys = secured.keys | {name: secured.strangers[name] for name in swapped}
    with pytest.raises(CovmodelError, match=message), connect(scheduler=secured.address, **keys):
        pass
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["tls_ca_file", "tls_cert", "tls_key"])
@pytest.mark.parametrize(("file", "message"), [("absent.pem", "Cannot read absent.pem"), (__file__, "PEM format")])
def test_a_missing_or_unfit_file_is_a_clear_error(secured, name, file, message):
    with pytest.raises(CovmodelError, match=message):
        connect(scheduler=secured.address, **secured.keys | {name: file})


def test_a_clear_address_of_a_tls_scheduler_is_a_clear_error(secured, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with pytest.raises(CovmodelError, match="tls://"), connect(scheduler=secured.address.replace("tls", "tcp")):
        pass


def test_local_script_gives_the_same_calls(script, secured, monkeypatch):
    asked = []

    def join_instead(**options):
        """Use workers that are warm already. test_faults.py pays for a run on new local ones."""
        asked.append(options)
        return connect(scheduler=secured.address, **secured.keys)

    monkeypatch.setattr("covmodel.blocks.cluster.connect", join_instead)
    assert script("local.py", "2", counts(), "-o", "out") == 0
    assert asked == [{"workers": 2}] and os.listdir() == ["out"]
    assert Path("out/calls.tsv").read_bytes() == expected_calls()


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stand-ins for SLURM's programs, which run the job's script on this machine. Returns where they keep it."""
    pytest.importorskip("dask_jobqueue")
    if "lo" not in psutil.net_if_addrs():
        pytest.skip("the loopback interface is not named lo")
    programs = {
        "sbatch": f'cp "$1" {tmp_path}/job.sh; setsid bash {tmp_path}/job.sh >{tmp_path}/job.log 2>&1 &\n'
        f"echo Submitted batch job $! | tee {tmp_path}/job.id",
        "squeue": f'job=$(cut -d " " -f 4 {tmp_path}/job.id); if kill -0 "$job"; then echo "$job"; fi',
        "scancel": f'touch {tmp_path}/cancelled; kill -- "-$1"',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    with dask.config.set({"covmodel.worker-wait": PATIENCE}):
        yield tmp_path


SLURM = ["slurm.py", "--jobs", "1", "--cores", "1", "--memory", "2GB", "--interface", "lo", "--queue", "short", "--"]


def test_slurm_script_gives_the_same_calls_and_cancels_its_jobs(script, slurm):
    assert script(*SLURM, counts(), "-o", "out") == 0
    assert os.listdir() == ["out"]
    assert Path("out/calls.tsv").read_bytes() == expected_calls()
    job = (slurm / "job.sh").read_text()
    assert "#SBATCH -p short" in job and " tls://127.0.0.1:" in job and "PRIVATE KEY" not in job
    assert (slurm / "cancelled").exists()
    job_id = int((slurm / "job.id").read_text().split()[-1])
    eventually(lambda: not alive_in_session(job_id))


def test_a_job_that_slurm_refuses_ends_the_run(script, slurm):
    (slurm / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
    assert "invalid partition" in script(*SLURM, counts(), "-o", "out")
    assert os.listdir() == []


def test_a_run_does_not_wait_for_jobs_that_have_ended(script, slurm):
    (slurm / "sbatch").write_text("#!/bin/sh\necho Submitted batch job 7\n")
    (slurm / "scancel").write_text("#!/bin/sh\n")
    assert "All SLURM jobs have ended (7)" in script(*SLURM, "run", counts(), "-o", "out")
    assert os.listdir() == []


def test_the_scripts_listen_only_where_they_are_told_to(script, slurm, capsys):
    (slurm / "dask").write_text("#!/bin/sh\n")  # so that nothing could listen, even if the script failed this test
    (slurm / "dask").chmod(0o755)
    for role in ("scheduler", "worker", "gpus"):
        refusal = subprocess.run([HOSTS, role, "folder", "--host", ""], capture_output=True, text=True)
        assert refusal.returncode == 2 and "--host ADDRESS or --interface" in refusal.stderr

    (slurm / "sbatch").unlink()
    with mock.patch.dict(os.environ, PATH=str(slurm)):  # likewise
        assert script("slurm.py", "--jobs", "1", "--cores", "1", "--memory", "2GB", "--", "counts.tsv") == 2
    assert "Say where to listen" in capsys.readouterr().err


def test_gpu_script_asks_every_worker_for_a_gpu(script, monkeypatch):
    class OneWorker(LocalCluster):
        def __init__(self, **options):
            super().__init__(n_workers=1, **options | {"preload": []})  # which would need dask-cuda itself

    monkeypatch.setitem(sys.modules, "dask_cuda", SimpleNamespace(LocalCUDACluster=OneWorker))
    monkeypatch.setitem(sys.modules, "dask_cuda.utils", SimpleNamespace(get_n_gpus=lambda: 1))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    message = script("gpus.py", counts(), "-o", "out")
    assert "The worker at tls://127.0.0.1:" in message and "No GPU can be used" in message
    assert os.listdir() == []
