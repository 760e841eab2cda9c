"""Counts held raw on disk between parsing and sorting, so that rows can come in any order."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from covmodel.blocks.store import CHUNK_CELLS


@dataclass(frozen=True)
class Spool:
    """Int32 rows, each at the place of its line in the input. Threads can so write in any order, without a lock.

    Plain reads and writes, since the pages of a memory map would count as the process's memory.
    """

    path: Path
    n_samples: int

    def write(self, lines: np.ndarray, counts_ts: np.ndarray) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            for offset, rows in self._runs(lines):
                file.seek(offset)
                file.write(counts_ts[rows].data)

    def read(self, lines: np.ndarray) -> np.ndarray:
        counts_ts = np.empty((len(lines), self.n_samples), dtype=np.int32)
        with self.path.open("rb", buffering=0) as file:
            for offset, rows in self._runs(lines):
                file.seek(offset)
                if file.readinto(counts_ts[rows].data) != counts_ts[rows].nbytes:
                    raise OSError(f"{self.path} was cut short")
        return counts_ts

    def fingerprint(self, lines: np.ndarray) -> np.ndarray:
        """A sort key made from each row's counts. The mean leads, so that joined files pair rows of like depth."""
        batches = np.array_split(lines, 1 + len(lines) * self.n_samples // CHUNK_CELLS)
        return np.array([int(row.mean()) << 32 | zlib.crc32(row) for batch in batches for row in self.read(batch)])

    def _runs(self, lines: np.ndarray) -> Iterator[tuple[int, slice]]:
        """The byte offset and the rows of each run of consecutive lines."""
        starts = np.flatnonzero(np.diff(lines, prepend=-2) != 1).tolist()
        for low, high in pairwise([*starts, len(lines)]):
            yield int(lines[low]) * self.n_samples * 4, slice(low, high)
