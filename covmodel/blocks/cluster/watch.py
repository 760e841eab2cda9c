"""Turns what goes wrong with a cluster in mid-run into one message, where Dask would wait for ever or go on."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covmodel.blocks.cluster import dask_internals
from covmodel.blocks.cluster.workers import (
    POLL_SECONDS,
    WAIT_HINT,
    Probe,
    check_answer,
    check_cluster,
    check_host,
    has_worker,
    make_probe,
    worker_wait_seconds,
)
from covmodel.core.blas import one_blas_thread
from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    from distributed import Client

# These times were chosen by judgement.
WATCH_SECONDS = 2.0  # a fault is seen soon enough, and neither the driver nor the scheduler feels the questions
DRAIN_SECONDS = 20.0  # enough for a task to end, without holding up an exit for long


class Watch:
    """Watches the hosts that run a job's tasks: those of `client`, or without one, this process.

    The tasks' keys hold `tag`. They read the folder `reads`, write in or beside `writes`, and ask for `device`.
    """

    def __init__(self, client: Client | None, tag: str, reads: Path, writes: Path, device: str) -> None:
        self.device = ""  # `cpu` or `gpu`, once a stage has begun
        self._client = client
        self._tag = tag
        self._reads = reads
        self._writes = writes
        self._asked_device = device
        self._topic = ""  # where workers that join report their faults, once the cluster has been checked
        self._lease: Any = None  # the plugin that checks new workers stays for as long as this future does
        self._fault: CovmodelError | None = None

    @contextmanager
    def stage(self, drain_seconds: float = DRAIN_SECONDS) -> Iterator[None]:
        """Check the hosts, and keep checking them during the block, in which the driver's BLAS has one thread.

        If the block fails or is interrupted, its tasks on a cluster are dropped. Those that have started get
        `drain_seconds` to end.
        """
        with one_blas_thread():
            if self._client is None:
                self.device = check_host(self._reads, self._writes, self._asked_device)
                yield
            else:
                with self._cluster_stage(self._client, drain_seconds):
                    yield

    @contextmanager
    def _cluster_stage(self, client: Client, drain_seconds: float) -> Iterator[None]:
        self._fault = None
        if not dask_internals.is_connected(client):
            raise CovmodelError("The connection to the Dask scheduler is closed. Connect again, and start over.")
        dask_internals.check_client(client)
        address = client.scheduler.address
        watching = dask_internals.start_on_loop(client, self._watch(client, worker_wait_seconds()))
        try:
            if not self._topic:
                self._check_present_and_future_workers(client)
            yield
            # A worker's report always arrives before its results.
            dask_internals.run_on_loop(client, self._check_new_workers, client)
        except BaseException as error:
            if dask_internals.is_connected(client):
                with suppress(OSError):  # which includes running out of time
                    dask_internals.run_on_loop(client, self._drain, client, timeout=drain_seconds)
            self._topic = ""
            if isinstance(error, Exception):  # an interruption needs no explanation
                cause = self._fault or _explain(error, client, address)
                if cause is not None:
                    raise cause from None
            raise
        finally:
            watching.cancel()

    def _check_present_and_future_workers(self, client: Client) -> None:
        """Check the cluster as it is, and install a plugin that checks each worker that joins later."""
        probe = make_probe(self._reads, self._writes, self._asked_device)
        self.device = check_cluster(client, probe)
        # The topic's name is also that of the lease's task and of the plugin.
        self._topic = f"covmodel-{time.monotonic_ns()}-{self._tag}"
        self._lease = client.submit(int, key=self._topic)
        self._lease.result()
        dask_internals.remove_plugin_with_task(client, self._topic, WATCH_SECONDS)
        with suppress(OSError):  # a worker died meanwhile
            client.register_plugin(_probe_plugin(probe, self.device, self._topic), name=self._topic)
        dask_internals.run_on_loop(client, self._check_new_workers, client)

    async def _check_new_workers(self, client: Client) -> None:
        """Raise an error if a worker that joined has reported that it cannot do the job."""
        if self._topic:
            for _, report in await client.get_events(self._topic):
                check_answer(report["address"], report["device"], report["fault"], self.device)

    async def _watch(self, client: Client, wait_seconds: float) -> None:
        """Look for faults until cancelled. After one, release the tasks, so that the driver stops waiting for them."""
        last_had_worker = time.monotonic()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if self._fault or not dask_internals.is_connected(client):
                dask_internals.release_tasks(client, self._tag)  # again and again, as the driver may submit more
                continue
            try:
                async with asyncio.timeout(max(wait_seconds, DRAIN_SECONDS)):
                    await self._check_new_workers(client)
                    if await has_worker(client):
                        last_had_worker = time.monotonic()
            except CovmodelError as fault:
                self._fault = fault
            except OSError:
                pass  # the next round notices a lost connection
            if not self._fault and time.monotonic() - last_had_worker > wait_seconds:
                self._fault = CovmodelError(
                    f"For {wait_seconds:g} seconds the cluster has had no worker that takes tasks: all were lost, or "
                    f"have paused for lack of memory. Their logs say which. {WAIT_HINT}"
                )

    async def _drain(self, client: Client) -> None:
        """Drop the job's tasks, and wait for those that have started.

        They cannot be stopped, and would write into folders while those are being removed.
        """
        dask_internals.release_tasks(client, self._tag)
        try:
            await self._check_new_workers(client)
        except CovmodelError as fault:
            self._fault = fault
        while self._topic and await dask_internals.workers_hold_tasks(client, self._tag):
            await asyncio.sleep(POLL_SECONDS)


def _explain(error: Exception, client: Client, address: str) -> CovmodelError | None:
    """Return a clear error in place of one that a lost worker or scheduler caused, or else None."""
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return CovmodelError(
            f"{error.allowed_failures + 1} workers died on the same task, the last at {error.last_worker.address}. "
            "If they ran out of memory, give each more, or fewer threads. If they were jobs, check their time limit. "
            "Their logs have the cause."
        )
    # Dask gives up the futures on any loss of the connection, even if it then connects again.
    if not dask_internals.is_connected(client) or dask_internals.blames_scheduler(error):
        return CovmodelError(f"The Dask scheduler at {address} was lost or restarted. See its log, and run again.")
    return None


def _probe_plugin(probe: Probe, wanted_device: str, topic: str) -> Any:
    """Return a plugin that probes each worker before its first task, and reports an unfit one under `topic`.

    Its class is nested, so that Dask sends its code and the worker needs no covmodel to run it.
    """
    from distributed import WorkerPlugin

    class ProbePlugin(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            device, fault = probe()
            if device != wanted_device:
                worker.log_event(topic, {"address": worker.address, "device": device, "fault": fault})

    return ProbePlugin()
