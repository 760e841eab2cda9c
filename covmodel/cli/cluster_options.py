"""The options that say where a command does its work. Each has the name of the argument of `connect` that takes it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Cores and clusters", **limits)


Threads = Annotated[int | None, _option("N", "Threads on this machine. Default: all the cores allowed.", min=1)]
Workers = Annotated[int | None, _option("N", "Start a local Dask cluster of N processes.", min=1)]
Scheduler = Annotated[str | None, _option("ADDRESS", "Join a running Dask cluster.")]
SchedulerFile = Annotated[Path | None, _option("FILE", "Join the Dask cluster whose scheduler wrote this file.")]
TlsCaFile = Annotated[Path | None, _option("FILE", "The certificate (PEM) that signed the scheduler's.")]
TlsCert = Annotated[Path | None, _option("FILE", "The certificate (PEM) to show to the scheduler.")]
TlsKey = Annotated[Path | None, _option("FILE", "Its private key (PEM), unless that is in the same file.")]
