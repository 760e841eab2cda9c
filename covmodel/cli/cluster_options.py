"""The options that say where a command's work is done, as one record."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from functools import wraps
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any

from covmodel.cli import shared_options as shared
from covmodel.core.cores import cpu_count

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class ClusterOptions:
    """The options under "Cores and clusters", named like the arguments of `connect`."""

    threads: shared.Threads = None
    workers: shared.Workers = None
    scheduler: shared.Scheduler = None
    scheduler_file: shared.SchedulerFile = None
    tls_ca_file: shared.TlsCaFile = None
    tls_cert: shared.TlsCert = None
    tls_key: shared.TlsKey = None

    @property
    def n_threads(self) -> int:
        """The number of threads to use on this machine."""
        return self.threads or cpu_count()

    def connect(self) -> AbstractContextManager["Client | None"]:
        """Start or join the cluster for the length of a `with` block. Its client is None if none was asked for."""
        if self == ClusterOptions(threads=self.threads):
            return nullcontext()  # a run on threads need not wait for asyncio and ssl to be imported

        from covmodel.blocks.cluster.connection import connect

        return connect(**asdict(self))


def takes_cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of `ClusterOptions`, in the place of its parameter `cluster`."""
    fields = signature(ClusterOptions).parameters

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in fields}
        command(**arguments, cluster=ClusterOptions(**values))

    # Typer takes a command's options from its signature, and passes all of them by keyword.
    parameters: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        parameters.extend(fields.values() if name == "cluster" else [parameter])
    by_keyword = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    with_options.__signature__ = signature(command).replace(parameters=by_keyword)  # type: ignore[attr-defined]
    return with_options
