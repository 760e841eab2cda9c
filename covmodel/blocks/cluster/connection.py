"""Gives a client of a new local cluster or of a running one, and explains why a scheduler cannot be joined."""

from __future__ import annotations

import json
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from covmodel.blocks.cluster import dask_internals
from covmodel.blocks.cluster.local import local_client
from covmodel.blocks.cluster.quiet import quiet_dask
from covmodel.core.cores import cpu_count
from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    from distributed import Client, Security

    from covmodel.blocks.cluster.tls import File

CONNECT_SECONDS = 10.0  # by judgement: a mistyped address should fail soon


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
    """Start a local Dask cluster or join a running one, for the length of a `with` block.

    Give at most one of `workers`, `scheduler` and `scheduler_file`. The client does not become Dask's default one, so
    only the work that you give to it goes to the cluster.

    Parameters
    ----------
    workers
        The number of worker processes to start on this machine. They end with the block.
    scheduler
        The address of a running scheduler, such as `tls://HOST:8786`. Its cluster is left running.
    threads
        The number of threads that local workers share. By default, the cores that this process may use.
    scheduler_file
        A file that `dask scheduler --scheduler-file` wrote, which holds the address.
    tls_ca_file, tls_cert, tls_key
        The PEM files of the authority that signed the scheduler's certificate, of this client's certificate, and of
        its key. Those that are left out come from Dask's configuration.

    Returns
    -------
    context manager
        It gives a `distributed.Client`, or None if no cluster was asked for. `Workspace` takes either.

    Raises
    ------
    CovmodelError
        If the arguments conflict, a TLS file is unfit, or the scheduler cannot be reached or gets no worker.
    """
    n_choices = sum(choice is not None for choice in (workers, scheduler, scheduler_file))
    if n_choices > 1:
        raise CovmodelError(
            "--workers starts a cluster, and --scheduler or --scheduler-file joins one. Give only one of them."
        )
    if scheduler_file is not None:
        scheduler = _address_in(Path(scheduler_file))
    if scheduler is not None:
        from covmodel.blocks.cluster.tls import address_and_security

        address, security = address_and_security(scheduler, tls_ca_file, tls_cert, tls_key)
        return _join(address, security)
    if tls_ca_file or tls_cert or tls_key:
        raise CovmodelError("The --tls options are for joining a cluster. Give --scheduler too, or leave them out.")
    if workers is None:
        return nullcontext()
    return local_client(workers, threads or cpu_count())


def _address_in(scheduler_file: Path) -> str:
    """Read the address from a scheduler's file. Dask itself would wait for ever for a file that is not there."""
    try:
        return str(json.loads(scheduler_file.read_bytes())["address"])
    except OSError as error:
        cause = error.strerror
    except (ValueError, KeyError, TypeError):
        cause = "it holds no address"
    raise CovmodelError(
        f"Cannot read {scheduler_file}: {cause}. Give the file that `dask scheduler --scheduler-file` writes."
    )


@contextmanager
def _join(address: str, security: Security) -> Iterator[Client]:
    """Yield a client of a running scheduler, once that has a worker."""
    from distributed import Client

    from covmodel.blocks.cluster.workers import wait_for_worker

    with quiet_dask():
        try:
            client = Client(address, security=security, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CovmodelError(_why_unreachable(address, error, security.require_encryption)) from None
        with client:
            wait_for_worker(client)
            yield client


def _why_unreachable(address: str, error: Exception, uses_tls: bool) -> str:
    """Return the message for a failed connection, with what to do about it."""
    if isinstance(error.__cause__, ssl.SSLCertVerificationError):
        return (
            f"The scheduler at {address} cannot be trusted: {error.__cause__.verify_message}. "
            "Give the certificate that signed the scheduler's as --tls-ca-file."
        )
    if dask_internals.is_refusal(error):
        refused = f"The scheduler at {address} refused the connection."
        if uses_tls:
            return f"{refused} Check that it uses TLS, and that its --tls-ca-file signed your --tls-cert."
        return f"{refused} If it uses TLS, give its tls:// address and the --tls options."
    return (
        f"Cannot reach a Dask scheduler at {address!r}: {error}. "
        "Check that `dask scheduler` is running, and give the address that it prints, such as tls://HOST:8786."
    )
