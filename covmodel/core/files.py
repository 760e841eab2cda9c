"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

UNFINISHED = "*.unfinished"  # what a process that was killed may leave


@contextmanager
def whole_file(path: Path, *, staging: Path | None = None, sync: bool = False) -> Iterator[BinaryIO]:
    """Open a private file for writing, and rename it to `path` if the block succeeds.

    Readers of `path`, and of any link to it, see a whole file or none. Tasks need that, because Dask may run one
    again while its first file is being read. The private file lies beside `path`, or in `staging`, which must be on
    the same file system. With `sync`, the bytes reach the disk before the name does, so they survive a power cut.
    """
    folder = staging or path.parent
    private = folder / UNFINISHED.replace("*", uuid4().hex)
    try:
        with open(private, "wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        private.replace(path)
    except OSError as error:
        error.filename = error.filename or str(folder)  # a full disk names no file
        raise
    finally:
        private.unlink(missing_ok=True)
