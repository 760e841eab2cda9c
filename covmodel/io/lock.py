"""One job at a time for each output, because jobs keep their checkpoint and their counts beside it, under its name."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from covmodel.errors import CovmodelError
from covmodel.io.atomic import PRIVATE_PREFIX


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """Refuse an output that another job is making, and keep other jobs from it during the block.

    The system frees the lock when its process ends, so the file that a killed job leaves stops nobody.
    """
    path = out.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.parent / f"{PRIVATE_PREFIX}{path.name}.lock"
    with open(lock, "ab") as file:
        if not _take(file.fileno(), lock):
            raise CovmodelError(f"Another covmodel job is writing {out}. Wait until it ends, or choose another name.")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def _take(descriptor: int, lock: Path) -> bool:
    """Lock the open file, and tell whether this job is the only one to have done so."""
    with suppress(OSError):  # some network file systems have no locks, and a job must still run there
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    # A job that ended just now has removed the file that was opened, and a lock on that one would keep nobody out.
    return lock.exists() and os.path.samestat(os.fstat(descriptor), lock.stat())
