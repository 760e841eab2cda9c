"""A matrix of whole numbers on disk: a chunked, compressed Zarr (version 3) array of targets x samples.

Chunks go straight through Zarr's codec library. The `zarr` package opens the result, but is not used here: its event
loop costs four times as much as the compression, holds the GIL, and works on threads that the caller was not given.
"""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

MISSING = -1  # an empty cell: a no-call, never a zero
CHUNK_CELLS = 250_000
_BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": 4, "blocksize": 0}


@dataclass(frozen=True)
class MatrixStore:
    """A handle that holds nothing open, so that threads can share it and workers can be sent it."""

    path: Path
    shape: tuple[int, int]
    chunk_rows: int

    @classmethod
    def open(cls, path: Path) -> Self:
        metadata = json.loads((path / "zarr.json").read_text())
        chunk_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        return cls(path.absolute(), tuple(metadata["shape"]), chunk_rows)

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], chunk_rows: int | None = None) -> Self:
        """A new store. Each chunk must be written before it is read."""
        store = cls(Path(path).absolute(), shape, max(1, min(shape[0], chunk_rows or CHUNK_CELLS // shape[1])))
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "dimension_names": ["target", "sample"],
            "data_type": "int32",
            "fill_value": MISSING,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [store.chunk_rows, shape[1]]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": _BLOSC},
            ],
        }
        store.path.mkdir()
        (store.path / "zarr.json").write_text(json.dumps(metadata))
        return store

    def write(self, first_row: int, counts_ts: np.ndarray) -> None:
        """Set the rows of one or more whole chunks. Threads may write at once, each to its own chunks."""
        size, end = self.chunk_rows, first_row + len(counts_ts)
        aligned = first_row % size == 0 and (end % size == 0 or end == self.shape[0])
        if not aligned or end > self.shape[0] or counts_ts.shape[1] != self.shape[1]:
            raise ValueError(f"Write whole chunks of {size} rows x {self.shape[1]} samples.")
        for low in range(0, len(counts_ts), size):
            chunk_ts = np.ascontiguousarray(counts_ts[low : low + size], dtype="<i4")
            if len(chunk_ts) < size:  # Zarr's last chunk is as large as the others
                chunk_ts = np.pad(chunk_ts, ((0, size - len(chunk_ts)), (0, 0)), constant_values=MISSING)
            self._chunk_path((first_row + low) // size).write_bytes(_codec().encode(chunk_ts))

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The counts of the given sorted rows, as a C-contiguous int32 array."""
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.shape[0] or (np.diff(rows) < 0).any()):
            raise IndexError(f"Rows must be sorted, and lie from 0 to {self.shape[0] - 1}.")
        counts_ts = np.empty((len(rows), self.shape[1]), dtype=np.int32)
        chunk_ts = np.empty((self.chunk_rows, self.shape[1]), dtype="<i4")
        chunks, offsets = np.divmod(rows, self.chunk_rows)
        for low, high in pairwise([*np.flatnonzero(np.diff(chunks, prepend=-1)), len(rows)]):
            _codec().decode(self._chunk_path(chunks[low]).read_bytes(), out=chunk_ts)
            # The default mode would go through a buffer.
            np.take(chunk_ts, offsets[low:high], axis=0, out=counts_ts[low:high], mode="clip")
        return counts_ts

    def _chunk_path(self, index: int) -> Path:
        return self.path / f"c.{index}.0"


def _codec() -> Any:
    from numcodecs import blosc  # on first use, to keep `--help` quick

    blosc.use_threads = False  # as zarr sets it; else Blosc starts a thread for each of the machine's cores
    return blosc.Blosc(_BLOSC["cname"], _BLOSC["clevel"], blosc.SHUFFLE)
