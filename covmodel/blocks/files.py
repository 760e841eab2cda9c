"""Files that tasks write. Dask may run a task again at any time, even while the first run's file is being read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

UNFINISHED = "*.unfinished"  # what a worker that was killed may leave


@contextmanager
def task_file(path: Path) -> Iterator[BinaryIO]:
    """In place of `open(path, "wb")`. Readers of `path`, and of any link to it, see a whole file or none."""
    private = path.with_name(UNFINISHED.replace("*", uuid4().hex))
    try:
        with open(private, "wb") as file:
            yield file
        private.replace(path)
    except OSError as error:
        private.unlink(missing_ok=True)
        error.filename = error.filename or str(path.parent)  # a full disk names no file
        raise
