"""Whether a cluster can do a job: it has workers, and each has this covmodel, the job's files and the same device."""

from __future__ import annotations

import hashlib
import logging
import os
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_timedelta

from covmodel.core.device import resolve_device
from covmodel.errors import CovmodelError
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

Probe = Callable[..., tuple[str, str]]  # gives a host's device and its fault, of which one is empty

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}."
POLL_SECONDS = 0.1
QUIET_SECONDS = 5.0
WAIT_HINT = "To wait longer, set DASK_COVMODEL__WORKER_WAIT, for example to 2h."


def patience() -> float:
    """How long a cluster may be without workers, as when its jobs are still in a queue."""
    setting = dask.config.get("covmodel.worker-wait", "10 minutes")
    try:
        return parse_timedelta(setting)
    except (ValueError, KeyError):
        raise CovmodelError(f"DASK_COVMODEL__WORKER_WAIT is {setting!r}. Give a time, such as 90s or 2h.") from None


def wait_for_worker(client: Client) -> None:
    address, limit, started, told = client.scheduler.address, patience(), time.monotonic(), False
    while not client.sync(client.scheduler.ncores_running):
        if (waited := time.monotonic() - started) > limit:
            raise CovmodelError(
                f"The Dask scheduler at {address} has no workers after {limit:g} seconds. "
                f"Start some with `dask worker {address}`. {WAIT_HINT}"
            )
        if waited > QUIET_SECONDS and not told:
            logging.getLogger("covmodel").warning("Waiting up to %g seconds for a worker to join %s", limit, address)
            told = True
        time.sleep(POLL_SECONDS)


def ask_workers(client: Client, question: Callable[..., Any]) -> dict[str, Any]:
    """The answers of one or more workers. Those that die meanwhile are left out."""
    while True:
        wait_for_worker(client)
        answers = {}
        for address, answer in client.run(question, on_error="return").items():
            if not isinstance(answer, Exception):
                answers[address] = answer
            elif not isinstance(answer, OSError):
                raise CovmodelError(f"The worker at {address} cannot be checked: {answer!r}")
        if answers:
            return answers


@cache
def edition() -> str:
    """The version, and a digest of the source, which tells two checkouts of one version apart."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return f"{__version__} ({hashlib.sha256(b''.join(path.read_bytes() for path in sources)).hexdigest()[:8]})"


def check_host(reads: str, writes: str, device: str) -> tuple[str, str]:
    advice = (
        "Keep the cohort open while it is in use. On a cluster, the counts' store and OUT (in Python, `scratch`) "
        "must be on storage that every worker sees under the same path, and workers must run as your user."
    )
    try:
        doing = f"{reads} cannot be seen"
        os.scandir(reads).close()
        doing = f"{writes} cannot be written"
        TemporaryFile(dir=writes).close()
        return resolve_device(device), ""
    except OSError as error:
        return "", f"{doing} ({error.strerror}). {advice}"
    except CovmodelError as error:
        return "", str(error)


def make_probe(reads: Path, writes: Path, device: str) -> Probe:
    """Dask sends a nested function by value, so this one also runs where covmodel is missing."""
    ours, needs = edition(), (str(reads), str(writes), device)

    def probe(computes: bool = True) -> tuple[str, str]:
        advice = f"Install the driver's covmodel, {ours}, on the scheduler and every worker, and restart them."
        try:
            from covmodel.blocks.cluster.workers import check_host, edition
        except ImportError as error:
            return "", f"covmodel cannot be imported ({error}). {advice}"
        if edition() != ours:
            return "", f"It runs another version of covmodel, {edition()}. {advice}"
        return check_host(*needs) if computes else ("", "")

    return probe


def check_cluster(client: Client, probe: Probe) -> str:
    """The device that all workers use. The first host that cannot do the job is an error."""
    _check_python(client)
    if fault := client.run_on_scheduler(probe, computes=False)[1]:  # it unpickles every task
        raise CovmodelError(f"The scheduler at {client.scheduler.address} cannot take this job. {fault}")
    answers = ask_workers(client, probe)
    device = next((device for device, _ in answers.values() if device), "")
    for address, answer in answers.items():
        check_answer(address, answer[0], answer[1], device)
    return device


def check_answer(address: str, device: str, fault: str, wanted: str) -> None:
    if not fault and device != wanted:
        # Blocks move between workers, and the calls must not depend on where each happens to be.
        fault = (
            f"It would compute on the {device.upper()}, and others on the {wanted.upper()}. "
            "Choose the device `cpu`, or give every worker a GPU."
        )
    if fault:
        raise CovmodelError(f"The worker at {address} cannot take this job. {fault}")


def _check_python(client: Client) -> None:
    """Another Python would crash on the probe's bytecode."""
    for host, found in client.sync(_versions, client).items():
        if not (theirs := found["host"]["python"]).startswith(PYTHON):
            raise CovmodelError(f"The {host} runs Python {theirs}, and the driver {PYTHON}x. Use the same on all.")


async def _versions(client: Client) -> dict[str, Any]:
    workers = await client.scheduler.broadcast(msg={"op": "versions"}, on_error="ignore")
    named = {f"worker at {address}": versions for address, versions in workers.items()}
    return {f"scheduler at {client.scheduler.address}": await client.scheduler.versions(), **named}


def check_workers(client: Client | None, shared: Path, device: str) -> None:
    """Before the inputs are read: can every worker use a new folder in `shared`, and the device?"""
    if client is None:
        resolve_device(device)
        return
    with TemporaryDirectory(dir=shared.absolute(), prefix="covmodel-") as folder:
        check_cluster(client, make_probe(Path(folder), Path(folder), device))
    client.run(_load_numerics, on_error="ignore")


def _load_numerics() -> None:
    """Else each worker would do this in its first task, while the tasks that need that one wait."""
    import_module("covmodel.workspace").load_compiler()
