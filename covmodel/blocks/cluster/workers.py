"""Checks that a cluster can do a job: it has workers, and each has this covmodel, the job's files and one device."""

from __future__ import annotations

import gc
import hashlib
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TYPE_CHECKING, Any

from covmodel.blocks.cluster import dask_internals
from covmodel.core.device import resolve_device
from covmodel.core.log import get_logger, warn_at_once
from covmodel.errors import CovmodelError
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)

# A probe runs on a host, and returns its device and its fault, of which one is empty. These are plain strings,
# because the host may have no covmodel from which to import a record's class.
Probe = Callable[..., tuple[str, str]]

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}."
# These times were chosen by judgement.
DEFAULT_WORKER_WAIT = "10 minutes"  # enough for workers to be started by hand, or to be restarted
POLL_SECONDS = 0.1  # short enough that nobody notices the delay
QUIET_SECONDS = 5.0  # a shorter wait needs no message
QUEUE_POLL_SECONDS = 1.0  # a longer wait, as in a queue, may last for hours and should cost nothing
# Whoever supplies the workers may set this key of the scheduler's metadata, to say why none will join any more.
NO_MORE_WORKERS = "covmodel-no-more-workers"
WAIT_HINT = "To wait longer, set DASK_COVMODEL__WORKER_WAIT, for example to 2h."
STORAGE_HINT = (
    "Keep the cohort open while it is in use. On a cluster, the counts' store and OUT (in Python, `scratch`) "
    "must be on storage that every worker sees under the same path, and workers must run as your user."
)


def worker_wait_seconds() -> float:
    """Return how long a cluster may be without workers, as when its jobs are still in a queue."""
    import dask.config  # a run without a cluster need not wait for Dask
    from dask.utils import parse_timedelta

    setting = dask.config.get("covmodel.worker-wait", DEFAULT_WORKER_WAIT)
    try:
        return parse_timedelta(setting)
    except (ValueError, KeyError):
        raise CovmodelError(f"DASK_COVMODEL__WORKER_WAIT is {setting!r}. Give a time, such as 90s or 2h.") from None


async def has_worker(client: Client) -> bool:
    """Return whether some worker takes tasks. If none does, and it is known that none will, raise an error."""
    if await dask_internals.has_running_worker(client):
        return True
    reason = await client.get_metadata(NO_MORE_WORKERS, default="")
    if reason:
        raise CovmodelError(reason)
    return False


def wait_for_worker(client: Client) -> None:
    """Wait until the cluster has a worker that takes tasks, or raise an error if that takes too long."""
    dask_internals.check_client(client)
    address = client.scheduler.address
    limit = worker_wait_seconds()
    started = time.monotonic()
    has_warned = False
    while not dask_internals.run_on_loop(client, has_worker, client):
        waited = time.monotonic() - started
        if waited > limit:
            raise CovmodelError(
                f"The Dask scheduler at {address} has no workers after {limit:g} seconds. "
                f"Start some with `dask worker {address}`. {WAIT_HINT}"
            )
        if waited > QUIET_SECONDS and not has_warned:
            warn_at_once(logger, f"Waiting up to {limit:g} seconds for a worker to join {address}")
            has_warned = True
        time.sleep(QUEUE_POLL_SECONDS if has_warned else POLL_SECONDS)


def ask_workers(client: Client, question: Callable[..., Any]) -> dict[str, Any]:
    """Call a function on every worker, and return one or more answers by address. Workers that die are left out."""
    answers: dict[str, Any] = {}
    while not answers:
        wait_for_worker(client)
        for address, answer in client.run(question, on_error="return").items():
            if not isinstance(answer, Exception):
                answers[address] = answer
            elif not isinstance(answer, OSError):
                raise CovmodelError(f"The worker at {address} cannot be checked: {answer!r}")
    return answers


@cache
def source_version() -> str:
    """Return covmodel's version with a digest of its source, which tells two checkouts of one version apart."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{__version__} ({digest.hexdigest()[:8]})"


def check_host(reads: Path | str, writes: Path | str, device: str) -> str:
    """Check that this process can read one folder and write in another, and return the device that it would use."""
    try:
        os.scandir(reads).close()
    except OSError as error:
        raise CovmodelError(f"{reads} cannot be seen ({error.strerror}). {STORAGE_HINT}") from None
    try:
        TemporaryFile(dir=writes).close()
    except OSError as error:
        raise CovmodelError(f"{writes} cannot be written ({error.strerror}). {STORAGE_HINT}") from None
    return resolve_device(device)


def make_probe(reads: Path, writes: Path, device: str) -> Probe:
    """Return a function that checks a host's covmodel, and on a host that computes, its folders and device too.

    Dask sends a nested function with its code, so this one also runs where covmodel is missing.
    """
    # Paths go as text, which any host can unpickle.
    read_folder = str(reads)
    write_folder = str(writes)
    drivers_version = source_version()
    advice = f"Install the driver's covmodel, {drivers_version}, on the scheduler and every worker, and restart them."

    def probe(computes: bool = True) -> tuple[str, str]:
        try:
            from covmodel.blocks.cluster.workers import check_host, source_version
            from covmodel.errors import CovmodelError
        except ImportError as error:
            return "", f"covmodel cannot be imported ({error}). {advice}"
        if source_version() != drivers_version:
            return "", f"It runs another version of covmodel, {source_version()}. {advice}"
        if not computes:
            return "", ""
        try:
            return check_host(read_folder, write_folder, device), ""
        except CovmodelError as error:
            return "", str(error)

    return probe


def check_cluster(client: Client, probe: Probe) -> str:
    """Return the device that all workers use, or raise an error that names a host that cannot do the job."""
    dask_internals.check_client(client)
    _check_python(client)
    dask_internals.check_hosts(client)
    _, fault = client.run_on_scheduler(probe, computes=False)  # the scheduler needs covmodel to unpickle the tasks
    if fault:
        raise CovmodelError(f"The scheduler at {client.scheduler.address} cannot take this job. {fault}")
    answers = ask_workers(client, probe)
    devices = [device for device, _ in answers.values() if device]
    wanted = devices[0] if devices else ""
    for address, (device, fault) in answers.items():
        check_answer(address, device, fault, wanted)
    return wanted


def check_answer(address: str, device: str, fault: str, wanted: str) -> None:
    """Raise an error if a worker's probe found a fault, or another device than the `wanted` one."""
    if not fault and device != wanted:
        # Blocks move between workers, and the calls must not depend on where each happens to be.
        fault = (
            f"It would compute on the {device.upper()}, and others on the {wanted.upper()}. "
            "Choose the device `cpu`, or give every worker a GPU."
        )
    if fault:
        raise CovmodelError(f"The worker at {address} cannot take this job. {fault}")


def check_workers(client: Client | None, shared: Path, device: str) -> None:
    """Check that every worker can use the device and a new folder in `shared`. This needs no input to be read.

    The workers then load what their tasks will need, while the driver goes on.
    """
    if client is None:
        resolve_device(device)
        return
    with TemporaryDirectory(dir=shared.absolute(), prefix="covmodel-") as folder:
        probe = make_probe(reads=Path(folder), writes=Path(folder), device=device)
        check_cluster(client, probe)
    client.run(_prepare_worker, wait=False, on_error="ignore")


def _check_python(client: Client) -> None:
    """Check that every host has the driver's minor version of Python. Another would crash on a probe's bytecode."""
    versions = dask_internals.run_on_loop(client, dask_internals.python_versions, client)
    for host, version in versions.items():
        if not version.startswith(PYTHON):
            raise CovmodelError(f"The {host} runs Python {version}, and the driver {PYTHON}x. Use the same on all.")


async def _prepare_worker() -> None:
    """Load the numerics. Dask can leave only a coroutine running, and a worker starts no task while this one does."""
    _load_numerics()


@cache
def _load_numerics() -> None:
    """Import what the tasks need, and spare the garbage collector the many objects that this makes for good."""
    gc.disable()
    try:
        import_module("covmodel.workspace")
        import_module("covmodel.core.kernels").load_compiler()
        gc.freeze()
    finally:
        gc.enable()
