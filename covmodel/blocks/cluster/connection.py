"""Start a local Dask cluster, or join a running one."""

from __future__ import annotations

import json
import logging
import signal
import ssl
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import dask.config
import psutil
from dask.system import cpu_count

from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster, Security

    from covmodel.blocks.cluster.tls import File

CONNECT_SECONDS = 10.0
CLOSE_SECONDS = 20.0
LOOPBACK = "127.0.0.1"
NOISY_LOGGERS = ("distributed", "distributed.client", "tornado.application", "tornado.general")
# Dask's HTTP ports cannot be closed and ask for no certificate, so they are left with nothing to serve.
NO_HTTP_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
NO_PROFILER = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "500ms"}


def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    *,
    scheduler_file: File = None,
    tls_ca_file: File = None,
    tls_cert: File = None,
    tls_key: File = None,
) -> AbstractContextManager[Client | None]:
    """A context that gives a client of `workers` local processes, or of a running scheduler, or else None.

    Local workers share `threads` between them, by default the cores that affinity and cgroup quota allow.
    TLS settings that are left out come from Dask's configuration.
    """
    if sum(choice is not None for choice in (workers, scheduler, scheduler_file)) > 1:
        raise CovmodelError(
            "--workers starts a cluster, and --scheduler or --scheduler-file joins one. Give only one of them."
        )
    if scheduler_file is not None:
        scheduler = _address_in(Path(scheduler_file))
    if scheduler is not None:
        from covmodel.blocks.cluster.tls import secure

        return _join(*secure(scheduler, tls_ca_file, tls_cert, tls_key))
    if tls_ca_file or tls_cert or tls_key:
        raise CovmodelError("The --tls options are for joining a cluster. Give --scheduler too, or leave them out.")
    return nullcontext() if workers is None else _start(workers, threads or cpu_count())


def _address_in(scheduler_file: Path) -> str:
    """Dask would wait for ever for a file that is not there."""
    try:
        return str(json.loads(scheduler_file.read_bytes())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it holds no address"
        raise CovmodelError(
            f"Cannot read {scheduler_file}: {cause}. Give the file that `dask scheduler --scheduler-file` writes."
        ) from None


@contextmanager
def _start(workers: int, threads: int) -> Iterator[Client]:
    from distributed import Client, LocalCluster

    with (
        private_cluster(LocalCluster, n_workers=workers, threads_per_worker=max(1, threads // workers)) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        yield client


@contextmanager
def private_cluster(kind: type[LocalCluster], **options: Any) -> Iterator[LocalCluster]:
    """A cluster on this machine that no other host or user can reach, and that leaves nothing behind."""
    with ExitStack() as stack:
        spill = stack.enter_context(TemporaryDirectory(prefix="covmodel-dask-"))
        stack.enter_context(dask.config.set(NO_HTTP_PAGES | NO_PROFILER, temporary_directory=spill))
        stack.enter_context(quiet_dask())
        with _deaf_to_interrupts():
            cluster = kind(
                **options,
                security=True,  # a key for this run alone, or other users of the machine could run code as this one
                # `host` covers the workers' HTTP ports, but the scheduler's would listen on every interface.
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            stack.callback(_close, cluster)
        yield cluster


def _close(cluster: LocalCluster) -> None:
    """Dask can wait for ever for a worker that died, and was being restarted, just as the run ended."""
    nannies = list(cluster.workers.values())
    try:
        with suppress(TimeoutError):
            cluster.close(timeout=CLOSE_SECONDS)
    finally:
        for pid in filter(None, (nanny.pid for nanny in nannies)):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Ctrl-C or a job's SIGTERM reaches the workers too, and Dask would restart them. The driver ends them instead.

    Dask's thread starts in this context and keeps its signal mask, as does every worker that it starts or restarts.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start would unblock the signals
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each broken connection. Whatever matters reaches the driver as an exception."""
    levels = {logger: logger.level for logger in map(logging.getLogger, NOISY_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def _join(address: str, security: Security) -> Iterator[Client]:
    from distributed import Client

    from covmodel.blocks.cluster.workers import wait_for_worker

    with quiet_dask():
        try:
            client = Client(address, security=security, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise CovmodelError(_why_unreachable(address, error, security.require_encryption)) from None
        with client:
            wait_for_worker(client)
            yield client


def _why_unreachable(address: str, error: Exception, uses_tls: bool) -> str:
    from distributed.comm.core import CommClosedError

    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        return (
            f"The scheduler at {address} cannot be trusted: {error.__cause__.verify_message}. "
            "Give the certificate that signed the scheduler's as --tls-ca-file."
        )
    if isinstance(error, CommClosedError):  # something answered
        advice = (
            "Check that it uses TLS, and that its --tls-ca-file signed your --tls-cert."
            if uses_tls
            else "If it uses TLS, give its tls:// address and the --tls options."
        )
        return f"The scheduler at {address} refused the connection. {advice}"
    return (
        f"Cannot reach a Dask scheduler at {address!r}: {error}. "
        "Check that `dask scheduler` is running, and give the address that it prints, such as tls://HOST:8786."
    )
