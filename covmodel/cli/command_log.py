"""The log of one command. `run`, `call` and `update` save it as OUT/run.log, and `--verbose` shows it."""

import logging
import platform
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from typer import Context

from covmodel.core.log import LOG_FORMAT, RunLog, get_logger
from covmodel.version import __version__

logger = get_logger(__name__)

# The libraries whose versions matter most when two runs differ.
LIBRARIES = ("numpy", "numba", "pandas", "pyarrow", "dask", "distributed", "pysam")


@contextmanager
def command_log(context: Context, verbose: bool, is_saved: bool = True) -> Iterator[None]:
    """Record the messages and Python warnings of the block, after the command line and the versions."""
    with ExitStack() as stack:
        log = stack.enter_context(RunLog().recording())
        if verbose:
            stack.enter_context(_shown_on_stderr())
        stack.enter_context(_logging_warnings(log, also_print=not verbose))
        arguments = context.obj or [context.info_name]  # `main` sets `obj`
        logger.info("Command: %s", shlex.join(["covmodel", *map(str, arguments)]))
        logger.info("Working folder: %s", Path.cwd())
        if verbose or is_saved:  # to look them up takes time
            logger.info("Versions: %s", _versions())
        yield


def _versions() -> str:
    from importlib import metadata  # which reads a library's version without importing the library

    versions = [f"covmodel {__version__}", f"Python {platform.python_version()}"]
    for name in LIBRARIES:
        try:
            versions.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            versions.append(f"{name} unknown")
    return f"{', '.join(versions)}, on {platform.system()} {platform.machine()}"


@contextmanager
def _shown_on_stderr() -> Iterator[None]:
    package_logger = logging.getLogger("covmodel")
    earlier_level = package_logger.level
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(LOG_FORMAT)
    package_logger.addHandler(handler)
    package_logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        package_logger.setLevel(earlier_level)
        package_logger.removeHandler(handler)


@contextmanager
def _logging_warnings(log: RunLog, also_print: bool) -> Iterator[None]:
    print_warning = warnings.showwarning

    def log_warning(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        with log.recording():  # the warning may come from a thread of the pool, which does not record by itself
            logger.warning("%s: %s (%s, line %d)", category.__name__, message, filename, lineno)
        if also_print:
            print_warning(message, category, filename, lineno, file, line)

    warnings.showwarning = log_warning
    try:
        yield
    finally:
        warnings.showwarning = print_warning
