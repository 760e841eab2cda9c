"""Starts a Dask cluster on this machine, and leaves nothing of it behind."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from covmodel.blocks.cluster import dask_internals
from covmodel.blocks.cluster.quiet import quiet_dask

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

CLOSE_SECONDS = 20.0  # by judgement: far more than a healthy cluster needs to close
LOOPBACK = "127.0.0.1"
# Dask's HTTP ports cannot be closed and ask for no certificate, so they are left with nothing to serve.
NO_HTTP_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
# Nobody reads a private cluster's measurements of itself, and taking them costs CPU time. The times are by judgement.
FEW_MEASUREMENTS = {
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.tick.interval": "2s",
    "distributed.worker.memory.monitor-interval": "500ms",  # this one pauses a worker that is short of memory
    "distributed.worker.profile.enabled": False,
}
# Dask holds each message for up to 10 ms, in case more follow. A fit is a long chain of short waits, so workers idle
# meanwhile. Measured: this wait saves a tenth of the wall time of 200 exomes on two workers, and costs no CPU time.
BATCH_SECONDS = 0.0005
SYNC_SECONDS = 3600  # how often the cluster tells the scheduler its own name, which never changes


@contextmanager
def local_client(workers: int, threads: int) -> Iterator[Client]:
    """Start a private cluster whose workers share `threads` between them, and yield a client of it."""
    from distributed import Client, LocalCluster

    threads_per_worker = max(1, threads // workers)
    with (
        private_cluster(LocalCluster, n_workers=workers, threads_per_worker=threads_per_worker) as cluster,
        Client(cluster, direct_to_workers=True, set_as_default=False) as client,
    ):
        dask_internals.set_batch_seconds(client, BATCH_SECONDS)
        yield client


@contextmanager
def private_cluster(kind: type[LocalCluster], **options: Any) -> Iterator[LocalCluster]:
    """Start a cluster on this machine that no other host or user can reach, and close it after the block.

    Parameters
    ----------
    kind
        `distributed.LocalCluster`, or a subclass such as dask-cuda's.
    **options
        Further arguments of that class.

    Yields
    ------
    LocalCluster
    """
    import dask.config

    with ExitStack() as stack:
        spill_folder = stack.enter_context(TemporaryDirectory(prefix="covmodel-dask-"))
        stack.enter_context(quiet_dask())
        # Dask's settings are the whole process's, so they are put back at once. Clusters may then close in any order.
        with dask.config.set(NO_HTTP_PAGES | FEW_MEASUREMENTS, temporary_directory=spill_folder), signals_blocked():
            cluster = kind(
                **options,
                config=deepcopy(dask.config.config),  # for workers that are restarted later
                security=True,  # a key for this run alone, or other users of the machine could run code as this one
                # `host` covers the workers' HTTP ports, but the scheduler's would listen on every interface.
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                scheduler_sync_interval=SYNC_SECONDS,
                silence_logs=logging.CRITICAL,
            )
            stack.callback(_close, cluster)
        yield cluster


def _close(cluster: LocalCluster) -> None:
    """Close the cluster, and kill any worker that is left.

    Dask can wait for ever for a worker that died, and was being restarted, just as the run ended.
    """
    import psutil

    nannies = list(cluster.workers.values())
    try:
        with suppress(TimeoutError):
            cluster.close(timeout=CLOSE_SECONDS)
    finally:
        for pid in dask_internals.worker_pids(nannies):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Block the signals that end a run, so that they never reach workers that are started during the block.

    Ctrl-C or a job's SIGTERM would reach the workers too, and Dask would restart them. The driver ends them instead.
    Dask's thread starts in the block and keeps its signal mask, as does every worker that it starts or restarts.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start would unblock the signals
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
