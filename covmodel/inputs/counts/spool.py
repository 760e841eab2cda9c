"""Spools: counts as they were parsed, in files of a scratch folder. They are not compressed, as they are read often.

Each task writes files of its own, so tasks on several hosts need no lock, and one may be run again. Files are read
and written plainly, since the pages of a memory map would count as the process's memory.
"""

import os
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self
from uuid import uuid4

import numpy as np

SHORT_BYTES = 2  # most counts fit in int16
LONG_BYTES = 4
# Scattered rows are read in one piece if that is cheaper than a seek for each. Both figures are by judgement.
SEEK_CELLS = 2**12  # reading this many costs about as much as a seek
MAX_SPANNED_CELLS = 2**24


class Piece(NamedTuple):
    """Some consecutive rows of one file."""

    name: str
    first_row: int  # in the file
    n_rows: int
    cell_bytes: int


def write_piece(folder: Path, counts_ts: np.ndarray) -> Piece:
    """Write some rows to a new file."""
    cell_bytes = SHORT_BYTES if counts_ts.max(initial=0) <= np.iinfo(np.int16).max else LONG_BYTES
    name = uuid4().hex
    with open(os.path.join(folder, name), "xb") as file:
        file.write(np.ascontiguousarray(counts_ts, f"<i{cell_bytes}").data)
    return Piece(name=name, first_row=0, n_rows=len(counts_ts), cell_bytes=cell_bytes)


@dataclass(frozen=True)
class Spool:
    """The rows of some pieces, one after another."""

    path: Path  # the folder
    n_samples: int
    pieces: tuple[Piece, ...]
    kept: tuple[int, ...] | None = None  # the columns that `read` returns, if not all

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows, and of the columns that are kept."""
        return self._first_rows[-1], self.n_samples if self.kept is None else len(self.kept)

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some rows, which may be in any order."""
        rows = np.asarray(rows, np.int64)
        if not len(rows):
            return np.empty((0, self.shape[1]), np.int32)
        first = rows.min()
        stop = rows.max() + 1
        if first < 0 or stop > self.shape[0]:
            raise IndexError(f"Rows must lie from 0 to {self.shape[0] - 1}.")
        borders = stretch_borders(rows)
        n_stretches = len(borders) - 1
        if n_stretches > 1 and (stop - first) * self.n_samples <= min(n_stretches * SEEK_CELLS, MAX_SPANNED_CELLS):
            return self.read(np.arange(first, stop))[rows - first]
        counts_ts = np.empty((len(rows), self.n_samples), np.int32)
        pieces = list(self._pieces_of(rows, borders))
        places = accumulate((piece.n_rows for piece in pieces), initial=0)
        in_file_order = sorted(zip(pieces, places, strict=False))
        for name, placed in groupby(in_file_order, key=lambda pair: pair[0].name):
            self._read_file(name, placed, counts_ts)
        if self.kept is None:
            return counts_ts
        return counts_ts.take(self.kept, axis=1)

    def reordered(self, rows: np.ndarray) -> Self:
        """Return a spool of these rows of the same files. It has a piece for each stretch of consecutive rows."""
        return replace(self, pieces=tuple(self._pieces_of(rows, stretch_borders(rows))))

    def discard(self) -> None:
        """Remove the files."""
        for name in set(map(attrgetter("name"), self.pieces)):
            os.unlink(os.path.join(self.path, name))

    @cached_property
    def _first_rows(self) -> list[int]:
        """The first row of each piece, and then the number of rows."""
        return list(accumulate((piece.n_rows for piece in self.pieces), initial=0))

    def _pieces_of(self, rows: np.ndarray, borders: np.ndarray) -> Iterator[Piece]:
        """Yield the parts of files that hold some rows, in the order of the rows."""
        for row, n_left in zip(rows[borders[:-1]].tolist(), np.diff(borders).tolist(), strict=True):
            while n_left:
                index = bisect_right(self._first_rows, row) - 1
                piece = self.pieces[index]
                n_skipped = row - self._first_rows[index]
                n_rows = min(n_left, piece.n_rows - n_skipped)
                first_row = piece.first_row + n_skipped
                yield Piece(name=piece.name, first_row=first_row, n_rows=n_rows, cell_bytes=piece.cell_bytes)
                row += n_rows
                n_left -= n_rows

    def _read_file(self, name: str, placed: Iterator[tuple[Piece, int]], counts_ts: np.ndarray) -> None:
        """Read some pieces of one file, each into the rows from its place on."""
        with open(os.path.join(self.path, name), "rb") as file:
            for piece, place in placed:
                stored_ts = np.empty((piece.n_rows, self.n_samples), f"<i{piece.cell_bytes}")
                file.seek(piece.first_row * self.n_samples * piece.cell_bytes)
                if file.readinto(stored_ts.data) != stored_ts.nbytes:
                    raise OSError(f"{file.name} was cut short")
                counts_ts[place : place + piece.n_rows] = stored_ts


@dataclass(frozen=True)
class SideBySide:
    """Spools of the same targets and different samples, read as one."""

    spools: tuple[Spool, ...]

    @property
    def path(self) -> Path:
        """The folder of the spools."""
        return self.spools[0].path

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of targets and samples."""
        return self.spools[0].shape[0], self._first_columns[-1]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some targets in all samples."""
        if self.shape[1] == len(self.spools):
            # To stack rows and transpose them is much quicker than to fill single columns.
            counts_st = np.stack([spool.read(rows)[:, 0] for spool in self.spools])
            return np.ascontiguousarray(counts_st.T)
        counts_ts = np.empty((len(rows), self.shape[1]), np.int32)
        for spool, (first, stop) in zip(self.spools, pairwise(self._first_columns), strict=True):
            counts_ts[:, first:stop] = spool.read(rows)
        return counts_ts

    def discard(self) -> None:
        """Remove the files."""
        for spool in self.spools:
            spool.discard()

    @cached_property
    def _first_columns(self) -> list[int]:
        return list(accumulate((spool.shape[1] for spool in self.spools), initial=0))


def stretch_borders(rows: np.ndarray) -> np.ndarray:
    """Return the places in `rows` at which a stretch of consecutive rows starts, and then their number."""
    breaks = np.flatnonzero(rows[1:] - rows[:-1] != 1) + 1
    return np.concatenate(([0], breaks, [len(rows)]))
