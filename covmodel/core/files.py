"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from covmodel.core.access import copy_access

UNFINISHED = "*.unfinished"  # what a process that was killed may leave


@contextmanager
def whole_file(path: Path, *, staging: Path | None = None, sync: bool = False) -> Iterator[BinaryIO]:
    """Open a private file for writing, and rename it to `path` if the block succeeds.

    Readers of `path`, and of any link to it, see a whole file or none. Tasks need that, because Dask may run one
    again while its first file is being read. The private file lies beside `path`, or in `staging`, which must be on
    the same file system. With `sync`, the bytes reach the disk before the name does, so they survive a power cut.
    A file that replaces another is open to the same people.
    """
    folder = staging or path.parent
    private = folder / UNFINISHED.replace("*", uuid4().hex)
    replaces = path.exists()
    try:
        with open(private, "wb", opener=partial(os.open, mode=0o600 if replaces else 0o666)) as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if replaces:
            with suppress(FileNotFoundError):
                copy_access(path, private)
        private.replace(path)
    except OSError as error:
        error.filename = error.filename or str(folder)  # a full disk names no file
        raise
    finally:
        private.unlink(missing_ok=True)
