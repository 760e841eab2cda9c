"""All use of the parts of Dask that its documentation does not promise to keep.

Several of these are needed only once something has gone wrong, when a new fault would hang the run or hide the cause.
So `check_client` and `check_hosts` look for them before any work starts.

A function that is to run on another host is nested. Dask then sends its code, so it needs no covmodel there.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from covmodel.errors import DependencyError

if TYPE_CHECKING:
    from distributed import Client

TESTED_VERSION = "2026.11"

# The attributes that this module uses. Each path starts at the object that the constant is named for.
CLIENT_ATTRIBUTES = ("_release_key", "futures", "loop.asyncio_loop", "scheduler_comm", "status", "sync")
SCHEDULER_ATTRIBUTES = (
    "broadcast",
    "get_ncores_running",
    "tasks",
    "unregister_worker_plugin",
    "versions",
    "worker_plugins",
)
WORKER_ATTRIBUTES = ("memory_manager.memory_limit", "state.nthreads", "state.tasks")


def _changed(missing: str) -> DependencyError:
    import distributed

    return DependencyError.for_private_api("distributed", distributed.__version__, TESTED_VERSION, missing)


@contextmanager
def _private_api() -> Iterator[None]:
    """Turn the errors that a changed name or signature gives into one that says what to do."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise _changed(repr(error)) from error


def check_client(client: Client) -> None:
    """Check that the client has all that this module uses of it."""
    with _private_api():
        attrgetter(*CLIENT_ATTRIBUTES)(client)


def check_hosts(client: Client) -> None:
    """Check that the scheduler and the workers have all that this module uses of them."""

    def look_up(paths: tuple[str, ...], dask_scheduler: Any = None, dask_worker: Any = None) -> None:
        attrgetter(*paths)(dask_scheduler or dask_worker)

    with _private_api():
        client.run_on_scheduler(look_up, SCHEDULER_ATTRIBUTES)
        for answer in client.run(look_up, WORKER_ATTRIBUTES, on_error="return").values():
            if isinstance(answer, AttributeError):  # any other error is that of a lost worker
                raise answer


# The client and its connection


def is_connected(client: Client) -> bool:
    """Return whether the client's connection to its scheduler is open."""
    with _private_api():
        stream = client.scheduler_comm
        return client.status == "running" and stream is not None and not stream.comm.closed()


def is_refusal(error: Exception) -> bool:
    """Return whether a failure to connect means that something answered, and then closed the connection."""
    with _private_api():
        from distributed.comm.core import CommClosedError

    return isinstance(error, CommClosedError)


def blames_scheduler(error: Exception) -> bool:
    """Return whether Dask gave up a future for a reason such as `scheduler-connection-lost` or `scheduler-restart`."""
    return "scheduler-" in str(error)


def start_on_loop(client: Client, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
    """Start a coroutine on the client's event loop, without waiting for it."""
    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)


def run_on_loop(client: Client, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
    """Run an `async` function on the client's event loop, and return its result or raise `TimeoutError`."""
    return client.sync(function, *arguments, callback_timeout=timeout)


def release_tasks(client: Client, tag: str) -> None:
    """Give up the futures whose keys hold `tag`, which wakes whoever waits for one.

    `Client.cancel` would need the scheduler, which may be gone, and it trips over a task that no future holds.
    """
    for key in list(client.futures):
        if tag in str(key):
            client._release_key(key)


def set_batch_seconds(client: Client, seconds: float) -> None:
    """Set how long the client, the scheduler and the present workers collect messages before they send them."""

    def set_on_scheduler(dask_scheduler: Any) -> None:
        for stream in (*dask_scheduler.stream_comms.values(), *dask_scheduler.client_comms.values()):
            stream.interval = seconds

    def set_on_worker(dask_worker: Any) -> None:
        dask_worker.batched_stream.interval = seconds

    with _private_api():
        stream: Any = client.scheduler_comm
        stream.interval = seconds
        client.run_on_scheduler(set_on_scheduler)
        client.run(set_on_worker, on_error="ignore")  # a lost worker is noticed later


# The scheduler


async def has_running_worker(client: Client) -> bool:
    """Return whether some worker takes tasks. The public `Client.nthreads` also counts those that have paused."""
    with _private_api():
        threads_by_worker = await client.scheduler.ncores_running()
        return len(threads_by_worker) > 0


async def python_versions(client: Client) -> dict[str, str]:
    """Return the version of Python on each host, by a name such as `worker at ADDRESS`.

    Unlike `Client.get_versions`, this passes over a worker that dies meanwhile.
    """
    with _private_api():
        reports = {f"scheduler at {client.scheduler.address}": await client.scheduler.versions()}
        worker_reports = await client.scheduler.broadcast(msg={"op": "versions"}, on_error="ignore")
        for address, report in worker_reports.items():
            reports[f"worker at {address}"] = report
        return {host: report["host"]["python"] for host, report in reports.items()}


def remove_plugin_with_task(client: Client, name: str, poll_seconds: float) -> None:
    """Have the scheduler remove the worker plugin `name` once it has forgotten the task of the same name.

    That happens when the client lets go of the task's future, and also when the client is killed.
    """

    async def remove_plugin(dask_scheduler: Any) -> None:
        while name in dask_scheduler.tasks:
            await asyncio.sleep(poll_seconds)
        if name in dask_scheduler.worker_plugins:
            await dask_scheduler.unregister_worker_plugin(None, name)

    client.run_on_scheduler(remove_plugin, wait=False)


# The workers


async def workers_hold_tasks(client: Client, tag: str) -> bool:
    """Return whether any worker still has a task whose key holds `tag`."""

    def holds_task(dask_worker: Any) -> bool:
        return any(tag in str(key) for key in dask_worker.state.tasks)

    answers = await client.run(holds_task, on_error="ignore")
    return any(answers.values())


def thread_count(dask_worker: Any) -> int:
    """Return the number of a worker's threads. This runs on the worker."""
    return dask_worker.state.nthreads


def memory_limit(dask_worker: Any) -> int:
    """Return the bytes that a worker may use, or without a limit those of its host. This runs on the worker."""
    with _private_api():
        from distributed.system import MEMORY_LIMIT

    return dask_worker.memory_manager.memory_limit or MEMORY_LIMIT


def worker_pids(nannies: Iterable[Any]) -> list[int]:
    """Return the process ids of a local cluster's workers that are left. A nanny is what starts and restarts one."""
    with _private_api():
        return [nanny.pid for nanny in nannies if nanny.pid]
