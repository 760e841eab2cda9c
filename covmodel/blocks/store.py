"""A matrix of whole numbers on disk: a chunked, compressed Zarr (version 3) array of targets x samples.

Chunks go straight through Zarr's codec library. The `zarr` package opens the result, but is not used here: its event
loop costs four times as much as the compression, holds the GIL, and works on threads that the caller was not given.
"""

import json
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import google_crc32c
import numpy as np

from covmodel.core.files import whole_file
from covmodel.errors import InputError

MISSING = -1  # an empty cell: a no-call, never a zero
CHUNK_CELLS = 100_000
_BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0}


@dataclass(frozen=True)
class MatrixStore:
    """A handle that holds nothing open, so that threads can share it and workers can be sent it."""

    path: Path
    shape: tuple[int, int]
    chunk_rows: int
    dtype: str = "int32"

    @classmethod
    def open(cls, path: Path) -> Self:
        metadata = json.loads((path / "zarr.json").read_text())
        chunk_rows = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        return cls(path.absolute(), tuple(metadata["shape"]), chunk_rows, metadata["data_type"])

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], chunk_rows: int | None = None, dtype: str = "int32") -> Self:
        """A new store. Each chunk must be written before it is read."""
        store = cls(Path(path).absolute(), shape, max(1, min(shape[0], chunk_rows or CHUNK_CELLS // shape[1])), dtype)
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "dimension_names": ["target", "sample"],
            "data_type": dtype,
            "fill_value": MISSING,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [store.chunk_rows, shape[1]]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": _BLOSC | {"typesize": np.dtype(dtype).itemsize}},
                {"name": "crc32c"},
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
            chunk_ts = np.ascontiguousarray(counts_ts[low : low + size], dtype=self._stored)
            if len(chunk_ts) < size:  # Zarr's last chunk is as large as the others
                chunk_ts = np.pad(chunk_ts, ((0, size - len(chunk_ts)), (0, 0)), constant_values=MISSING)
            packed = _codec().encode(chunk_ts)
            with whole_file(self._chunk_path((first_row + low) // size)) as file:
                file.writelines([packed, _checksum(packed)])

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The counts of the given sorted rows, as a new C-contiguous array."""
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.shape[0] or (np.diff(rows) < 0).any()):
            raise IndexError(f"Rows must be sorted, and lie from 0 to {self.shape[0] - 1}.")
        counts_ts = np.empty((len(rows), self.shape[1]), dtype=self._stored)
        chunks, offsets = np.divmod(rows, self.chunk_rows)
        for low, high in pairwise([*np.flatnonzero(np.diff(chunks, prepend=-1)), len(rows)]):
            if np.array_equal(offsets[low:high], np.arange(self.chunk_rows)):
                self._decode(chunks[low], counts_ts[low:high])
            else:
                chunk_ts = self._decode(chunks[low], np.empty((self.chunk_rows, self.shape[1]), self._stored))
                # The default mode would go through a buffer.
                np.take(chunk_ts, offsets[low:high], axis=0, out=counts_ts[low:high], mode="clip")
        return counts_ts

    @property
    def _stored(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")

    def _decode(self, index: int, chunk_ts: np.ndarray) -> np.ndarray:
        path = self._chunk_path(index)
        try:
            with open(path, "rb", buffering=0) as file:
                packed, checksum = file.read(max(os.fstat(file.fileno()).st_size - 4, 0)), file.read()
        except FileNotFoundError:
            raise InputError(f"{path} is missing. Copy the folder again, or make it again from its inputs.") from None
        # Blosc starts with the size of what it holds. A chunk of another size would fill the array only in part.
        if _checksum(packed) != checksum or int.from_bytes(packed[4:8], "little") != chunk_ts.nbytes:
            raise InputError(f"{path} is damaged. Copy the folder again, or make it again from its inputs.")
        _codec().decode(packed, out=chunk_ts)
        return chunk_ts

    def _chunk_path(self, index: int) -> Path:
        return self.path / f"c.{index}.0"


def _checksum(packed: bytes) -> bytes:
    return google_crc32c.value(packed).to_bytes(4, "little")


def _codec() -> Any:
    from numcodecs import blosc  # on first use, to keep `--help` quick

    blosc.use_threads = False  # as zarr sets it; else Blosc starts a thread for each of the machine's cores
    return blosc.Blosc(_BLOSC["cname"], _BLOSC["clevel"], blosc.SHUFFLE)
