"""Start a local Dask cluster, or join a running one."""

from __future__ import annotations

import json
import logging
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import dask.config
from dask.system import cpu_count

from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    from distributed import Client, Security

    from covmodel.blocks.tls import File

CONNECT_SECONDS = 10.0
WORKER_WAIT_SECONDS = 30.0
LOOPBACK = "127.0.0.1"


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
        from covmodel.blocks.tls import secure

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
        TemporaryDirectory(prefix="covmodel-dask-") as spill,
        dask.config.set(temporary_directory=spill),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=max(1, threads // workers),
            # `host` covers the workers' HTTP ports, but the scheduler's would listen on every interface.
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            silence_logs=logging.CRITICAL,  # a task's failure still reaches the driver, as an exception
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(_ignore_interrupts)
        yield client


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback. The driver ends them instead."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _join(address: str, security: Security) -> Iterator[Client]:
    from distributed import Client
    from distributed.exceptions import WorkerStartTimeoutError

    try:
        client = Client(address, security=security, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise CovmodelError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. "
            "Check that `dask scheduler` is running, and give the address that it prints, such as tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except WorkerStartTimeoutError:
            raise CovmodelError(
                f"The Dask scheduler at {address} has no workers after {WORKER_WAIT_SECONDS:g} seconds. "
                f"Start some with `dask worker {address}`."
            ) from None
        yield client
