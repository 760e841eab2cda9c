"""The count matrix on disk: a chunked, compressed Zarr array of targets x samples."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import zarr

MISSING = -1  # an empty cell: a no-call, never a zero
CHUNK_CELLS = 250_000


@dataclass(frozen=True)
class CountStore:
    """A handle that holds nothing open, so that threads can share it and workers can be sent it."""

    path: Path
    shape: tuple[int, int]

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int]) -> CountStore:
        """A new store in which every cell is MISSING."""
        import zarr  # slow to import, and `--help` does not need it
        from zarr.codecs import BloscCodec

        store = cls(Path(path).absolute(), shape)
        zarr.create_array(
            store.path,
            shape=shape,
            chunks=(store.chunk_rows, shape[1]),
            dtype="int32",
            fill_value=MISSING,
            compressors=BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=4),
            dimension_names=("target", "sample"),
        )
        return store

    @property
    def chunk_rows(self) -> int:
        return max(1, min(self.shape[0], CHUNK_CELLS // self.shape[1]))

    def write(self, first_row: int, counts_ts: np.ndarray) -> None:
        """Set consecutive rows. Threads may write at once, each to its own chunks."""
        # Without this setting Zarr compares every cell with the fill value, which costs more than compressing.
        array = self._open(writable=True).with_config({"write_empty_chunks": True})
        array[first_row : first_row + len(counts_ts)] = counts_ts

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The counts of the given sorted rows, as a C-contiguous int32 array."""
        rows = np.asarray(rows, dtype=np.int64)
        counts_ts = np.empty((len(rows), self.shape[1]), dtype=np.int32)
        if not len(rows):
            return counts_ts
        if rows[0] < 0 or rows[-1] >= self.shape[0] or (np.diff(rows) < 0).any():
            raise IndexError(f"Rows must be sorted, and lie from 0 to {self.shape[0] - 1}.")
        array = self._open(writable=False)
        # One chunk at a time: given several, Zarr would decode them on cores that the caller was not given.
        borders = np.flatnonzero(np.diff(rows // self.chunk_rows)) + 1
        for low, high in pairwise([0, *borders, len(rows)]):
            first, last = int(rows[low]), int(rows[high - 1])
            span_ts = np.asarray(array[first : last + 1])
            np.take(span_ts, rows[low:high] - first, axis=0, out=counts_ts[low:high], mode="clip")
        return counts_ts

    def _open(self, *, writable: bool) -> zarr.Array:
        import zarr

        # Mode "r+" and not "a": a store that has gone must be an error, not a new and empty one.
        return zarr.open_array(self.path, mode="r+" if writable else "r", zarr_format=3)
