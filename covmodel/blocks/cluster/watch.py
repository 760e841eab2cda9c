"""Turns what goes wrong with a cluster in mid-run into one message, where Dask would wait for ever or go on."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from covmodel.blocks.cluster.workers import (
    POLL_SECONDS,
    WAIT_HINT,
    Probe,
    check_answer,
    check_cluster,
    check_host,
    make_probe,
    patience,
)
from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    from distributed import Client

WATCH_SECONDS = 0.5
DRAIN_SECONDS = 20.0


class Watch:
    """Watches the tasks whose keys hold `tag`. They read the folder `reads`, and write in or beside `writes`."""

    def __init__(self, client: Client | None, tag: str, reads: Path, writes: Path, device: str) -> None:
        self._client, self._tag, self._needs = client, tag, (reads, writes, device)
        self._topic = ""  # where workers that join report their faults
        self._lease: Any = None
        self._fault: CovmodelError | None = None
        self.device = ""  # `cpu` or `gpu`, once a stage has begun

    @contextmanager
    def stage(self, drain_seconds: float = DRAIN_SECONDS) -> Iterator[None]:
        """Check the workers, and keep checking. A failure or an interruption drops the tasks, and waits for them."""
        client = self._client
        if client is None:
            self.device, fault = check_host(*map(str, self._needs))
            if fault:
                raise CovmodelError(fault)
            yield
            return
        self._fault = None
        if not _is_connected(client):
            raise CovmodelError("The connection to the Dask scheduler is closed. Connect again, and start over.")
        address, loop = client.scheduler.address, cast(Any, client.loop).asyncio_loop
        watching = asyncio.run_coroutine_threadsafe(self._watch(client, patience()), loop)
        try:
            if not self._topic:
                self._enlist(client)
            yield
            client.sync(self._check_joiners, client)  # a worker's report always arrives before its results
        except BaseException as error:
            if _is_connected(client):
                with suppress(OSError):
                    client.sync(self._drain, client, callback_timeout=drain_seconds)
            self._topic = ""
            if isinstance(error, Exception) and (cause := self._fault or _explain(error, client, address)):
                raise cause from None
            raise
        finally:
            watching.cancel()

    def _enlist(self, client: Client) -> None:
        probe = make_probe(*self._needs)
        self.device = check_cluster(client, probe)
        self._topic = topic = f"covmodel-{time.monotonic_ns()}-{self._tag}"
        self._lease = client.submit(int, key=topic)
        self._lease.result()
        client.run_on_scheduler(_remover(topic), wait=False)
        with suppress(OSError):  # a worker died meanwhile
            client.register_plugin(_doorkeeper(probe, self.device, topic), name=topic)
        client.sync(self._check_joiners, client)

    async def _check_joiners(self, client: Client) -> None:
        if self._topic:
            for _, report in await client.get_events(self._topic):
                check_answer(report["address"], report["device"], report["fault"], self.device)

    async def _watch(self, client: Client, limit: float) -> None:
        seen = time.monotonic()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if self._fault or not _is_connected(client):
                self._cancel(client)  # again and again, as the driver may still be submitting
                continue
            try:
                async with asyncio.timeout(max(limit, DRAIN_SECONDS)):
                    await self._check_joiners(client)
                    if await client.scheduler.ncores_running():
                        seen = time.monotonic()
            except CovmodelError as fault:
                self._fault = fault
            except OSError:
                pass
            if time.monotonic() - seen > limit and not self._fault:
                self._fault = CovmodelError(
                    f"For {limit:g} seconds the cluster has had no worker that takes tasks: all were lost, or have "
                    f"paused for lack of memory. Their logs say which. {WAIT_HINT}"
                )

    def _cancel(self, client: Client) -> None:
        """Wakes the driver even if the scheduler is gone. `Client.cancel` trips over a task that no future holds."""
        for key in list(client.futures):
            if self._tag in str(key):
                client._release_key(key)

    async def _drain(self, client: Client) -> None:
        """A task that has started cannot be stopped, and would write into folders while they are being removed."""
        tag = self._tag

        def is_busy(dask_worker: Any) -> bool:
            return any(tag in str(key) for key in dask_worker.state.tasks)

        self._cancel(client)
        try:
            await self._check_joiners(client)
        except CovmodelError as fault:
            self._fault = fault
        while self._topic and any((await client.run(is_busy, on_error="ignore")).values()):
            await asyncio.sleep(POLL_SECONDS)


def _is_connected(client: Client) -> bool:
    stream = client.scheduler_comm
    return client.status == "running" and stream is not None and not stream.comm.closed()


def _explain(error: Exception, client: Client, address: str) -> CovmodelError | None:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        return CovmodelError(
            f"{error.allowed_failures + 1} workers died on the same task, the last at {error.last_worker.address}. "
            "They probably ran out of memory: give each more, or fewer threads. Their logs have the cause."
        )
    # Dask gives up the futures on any loss of the connection, even if it then connects again.
    if not _is_connected(client) or "scheduler-" in str(error):
        return CovmodelError(f"The Dask scheduler at {address} was lost or restarted. See its log, and run again.")
    return None


def _doorkeeper(probe: Probe, wanted: str, topic: str) -> Any:
    """Runs on each worker that joins, before its first task. It is nested so that it needs no covmodel there."""
    from distributed import WorkerPlugin

    class Doorkeeper(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            device, fault = probe()
            if device != wanted:
                worker.log_event(topic, {"address": worker.address, "device": device, "fault": fault})

    return Doorkeeper()


def _remover(lease: str) -> Any:
    """Takes the plugin off a shared cluster once the driver has let go of `lease`, even by being killed."""

    async def remove_plugin(dask_scheduler: Any) -> None:
        while lease in dask_scheduler.tasks:
            await asyncio.sleep(WATCH_SECONDS)
        if lease in dask_scheduler.worker_plugins:
            await dask_scheduler.unregister_worker_plugin(None, lease)

    return remove_plugin
