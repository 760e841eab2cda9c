"""How a survey's tasks read counts: in pieces, so that their memory does not grow with the cohort."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.blocks.block import HeldBlock, cut
from covmodel.core.arrays import Array, Sized
from covmodel.core.device import to_device
from covmodel.data.cohort import Counts

# Both are tuned for speed and memory. A chunk of the store that two pieces share is decompressed for each.
PIECE_CELLS = 4_000_000
# Rows that are spread over a narrow cohort lie in most of its chunks, so they are kept rather than read again.
# A wider cohort has few rows in a chunk.
MAX_KEPT_CELLS = 12_000_000


@dataclass(frozen=True)
class Reader(Sized):
    """A cohort's counts, of which some rows may be kept in the host's memory."""

    store: Counts
    device: str
    kept: HeldBlock | None = None

    def __sizeof__(self) -> int:
        return super().__sizeof__() + (self.kept.counts_ts.nbytes if self.kept else 0)

    def can_keep(self, n_rows: int) -> bool:
        """Tell whether this many rows are few enough to keep."""
        return n_rows * self.store.shape[1] <= MAX_KEPT_CELLS

    def keeping(self, rows: np.ndarray) -> Self:
        """Return a reader that keeps these rows."""
        return replace(self, kept=HeldBlock(rows=rows, counts_ts=self.read(rows)))

    def read(self, rows: np.ndarray, samples: np.ndarray | None = None) -> np.ndarray:
        """Return a new array on the host, with the counts of some sorted rows in some sorted samples or else all."""
        n_samples = self.store.shape[1]
        if samples is not None and len(samples) < n_samples:
            pieces = cut(rows, 1 + PIECE_CELLS // n_samples) or [rows]
            return np.concatenate([self.read(piece).take(samples, axis=1) for piece in pieces])
        if self.kept is not None and len(self.kept.rows):
            places = np.searchsorted(self.kept.rows[:-1], rows)
            if np.array_equal(self.kept.rows[places], rows):
                return self.kept.counts_ts[places]
        return self.store.read(rows)

    def pieces(self, rows: np.ndarray, samples: np.ndarray | None = None) -> Iterator[tuple[slice, Array]]:
        """Yield what `read` returns a piece at a time, on the device, each with its place among the rows."""
        size = 1 + PIECE_CELLS // (self.store.shape[1] if samples is None else len(samples))
        for first in range(0, len(rows), size):
            piece = slice(first, first + size)
            yield piece, to_device(self.read(rows[piece], samples), self.device)
