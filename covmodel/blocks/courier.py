"""Tasks that take or give many bytes, such as a part of a table.

Dask would pass each argument through the scheduler, which decrypts, unpacks, packs and encrypts it. A file on the
storage that the workers share costs the driver a fraction of that, and the scheduler nothing.
"""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from covmodel.blocks.pool import Future, Pool


@dataclass(frozen=True)
class Courier:
    """Starts tasks in a pool, and leaves their large arguments in a private folder, which the caller removes."""

    pool: Pool
    folder: Path

    def submit(self, function: Callable[..., Any], large: Any, *others: Any) -> Future:
        """Start `function(large, *others)`. Only the others may be futures."""
        if self.pool.client is None:
            return self.pool.submit(function, large, *others)
        parcel = self.folder / f"{uuid4().hex}.parcel"
        with open(parcel, "wb") as file:
            pickle.dump((function, large), file, pickle.HIGHEST_PROTOCOL)
        return self.pool.submit(_open_parcel, parcel, *others)

    def share(self, large: Any) -> Future:
        """Return what to give many tasks in place of a large value."""
        return self.submit(_itself, large)

    def write(self, parts: Iterable[Future], paths: list[Path]) -> Future:
        """Make some new files, and have the workers fill each with the bytes of all parts, end to end."""
        for path in paths:
            path.write_bytes(b"")
        n_written: Future = 0
        for part in parts:
            n_written = self.pool.submit(_write_after, part, n_written, paths)
        return n_written


def _itself(value: Any) -> Any:
    return value


def _open_parcel(parcel: Path, *others: Any) -> Any:
    with open(parcel, "rb") as file:
        function, large = pickle.load(file)
    return function(large, *others)


def _write_after(part: Any, n_before: int, paths: list[Path]) -> int:
    """Write a part after those before it. Its place is given, so Dask may run this again without harm."""
    for path in paths:
        with open(path, "r+b") as file:
            file.seek(n_before)
            file.write(part)
    return n_before + len(part)
