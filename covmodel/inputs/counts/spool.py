"""Spools: files that hold raw counts between parsing and sorting, so that an input's rows can come in any order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

COUNT_BYTES = np.dtype(np.int32).itemsize
# Scattered rows are read in one piece if that is cheaper than a seek for each. Both figures are by judgement.
SEEK_BYTES = 2**13  # reading this much costs about as much as a seek
MAX_PIECE_BYTES = 2**26


@dataclass(frozen=True)
class Spool:
    """Rows of int32, each at the place of its line in the input. So threads can write in any order, without a lock.

    It uses plain reads and writes, since the pages of a memory map would count as the process's memory.
    """

    path: Path
    n_samples: int
    kept: tuple[int, ...] | None = None  # the columns that `read` returns, if not all

    @property
    def _row_bytes(self) -> int:
        return self.n_samples * COUNT_BYTES

    def write(self, lines: np.ndarray, counts_ts: np.ndarray) -> None:
        """Set the counts of some lines."""
        self.path.touch()
        with self.path.open("r+b") as file:
            for offset, rows in self._stretches(lines):
                file.seek(offset)
                file.write(counts_ts[rows].data)

    def read(self, lines: np.ndarray) -> np.ndarray:
        """Return the counts of some lines, which may be in any order."""
        n_stretches = np.count_nonzero(np.diff(lines) != 1) + 1
        if n_stretches > 1:
            first = lines.min()
            stop = lines.max() + 1
            if (stop - first) * self._row_bytes <= min(n_stretches * SEEK_BYTES, MAX_PIECE_BYTES):
                return self.read(np.arange(first, stop))[lines - first]
        counts_ts = np.empty((len(lines), self.n_samples), dtype=np.int32)
        with self.path.open("rb", buffering=0) as file:
            for offset, rows in self._stretches(lines):
                file.seek(offset)
                n_bytes = file.readinto(counts_ts[rows].data)
                if n_bytes != counts_ts[rows].nbytes:
                    raise OSError(f"{self.path} was cut short")
        if self.kept is None:
            return counts_ts
        return counts_ts.take(self.kept, axis=1)

    def _stretches(self, lines: np.ndarray) -> Iterator[tuple[int, slice]]:
        """Yield the byte offset of each stretch of consecutive lines, and its place in `lines`."""
        opens_stretch = np.diff(lines, prepend=-2) != 1  # no line follows -2, so the first opens a stretch
        firsts = np.flatnonzero(opens_stretch).tolist()
        for first, stop in pairwise([*firsts, len(lines)]):
            yield int(lines[first]) * self._row_bytes, slice(first, stop)


@dataclass(frozen=True)
class ColumnSpool:
    """A spool for input that comes a sample at a time. Each sample's counts follow those of the one before."""

    path: Path
    n_targets: int

    def append(self, counts_t: np.ndarray) -> None:
        """Add one sample's int32 counts."""
        with self.path.open("ab") as file:
            file.write(counts_t.data)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some targets in all samples."""
        cells = Spool(path=self.path, n_samples=1)
        n_cells = self.path.stat().st_size // COUNT_BYTES
        first_row = rows.min()
        spanned_rows = np.arange(first_row, rows.max() + 1)
        columns = []
        for first_cell in range(0, n_cells, self.n_targets):
            spanned_t = cells.read(first_cell + spanned_rows)[:, 0]
            columns.append(spanned_t[rows - first_row])
        return np.stack(columns, axis=1)
