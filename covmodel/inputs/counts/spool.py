"""Counts held raw on disk between parsing and sorting, so that rows can come in any order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

SEEK_BYTES = 2**13  # reading this much costs about as much as a seek
MAX_SPAN_BYTES = 2**26


@dataclass(frozen=True)
class Spool:
    """Int32 rows, each at the place of its line in the input. Threads can so write in any order, without a lock.

    Plain reads and writes, since the pages of a memory map would count as the process's memory.
    """

    path: Path
    n_samples: int
    kept: tuple[int, ...] | None = None  # the columns that `read` gives, if not all

    def write(self, lines: np.ndarray, counts_ts: np.ndarray) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            for offset, rows in self._runs(lines):
                file.seek(offset)
                file.write(counts_ts[rows].data)

    def read(self, lines: np.ndarray) -> np.ndarray:
        n_runs = np.count_nonzero(np.diff(lines) != 1) + 1
        if n_runs > 1:
            low, high = lines.min(), lines.max() + 1
            if (high - low) * self.n_samples * 4 <= min(n_runs * SEEK_BYTES, MAX_SPAN_BYTES):
                return self.read(np.arange(low, high))[lines - low]
        counts_ts = np.empty((len(lines), self.n_samples), dtype=np.int32)
        with self.path.open("rb", buffering=0) as file:
            for offset, rows in self._runs(lines):
                file.seek(offset)
                size = file.readinto(counts_ts[rows].data)
                if size != counts_ts[rows].nbytes:
                    raise OSError(f"{self.path} was cut short")
        return counts_ts if self.kept is None else counts_ts.take(self.kept, axis=1)

    def _runs(self, lines: np.ndarray) -> Iterator[tuple[int, slice]]:
        """The byte offset and the rows of each run of consecutive lines."""
        starts = np.flatnonzero(np.diff(lines, prepend=-2) != 1).tolist()
        for low, high in pairwise([*starts, len(lines)]):
            yield int(lines[low]) * self.n_samples * 4, slice(low, high)


@dataclass(frozen=True)
class ColumnSpool:
    """The same for input that comes a sample at a time: each sample's counts follow those of the last."""

    path: Path
    n_targets: int

    def append(self, counts_t: np.ndarray) -> None:
        with self.path.open("ab") as file:
            file.write(counts_t.data)

    def read(self, rows: np.ndarray) -> np.ndarray:
        cells, low = Spool(self.path, 1), rows.min()
        span, firsts = np.arange(low, rows.max() + 1), range(0, self.path.stat().st_size // 4, self.n_targets)
        return np.stack([cells.read(span + first)[rows - low, 0] for first in firsts], axis=1)
