"""A matrix of whole numbers on disk: a chunked, compressed Zarr (version 3) array of targets x samples.

Chunks go straight through Zarr's codec library. The `zarr` package opens the result, but is not used here: its event
loop costs four times as much as the compression, holds the GIL, and works on threads that the caller was not given.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import google_crc32c
import numpy as np

from covmodel.core.arrays import changes, stretches
from covmodel.core.files import whole_file
from covmodel.errors import InputError

MISSING = -1  # an empty cell: a no-call, never a zero
CHUNK_CELLS = 100_000  # by judgement: few enough that reading a short stretch of targets decodes little else

_BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0}  # numcodecs' defaults, made for speed
_BLOSC_SIZE_FIELD = slice(4, 8)  # where Blosc's header gives the size of what it holds
_CHECKSUM_BYTES = 4
_ADVICE = "Copy the folder again, or make it again from its inputs."


@dataclass(frozen=True)
class MatrixStore:
    """A handle on a stored matrix. It holds nothing open, so that threads can share it and workers can be sent it."""

    path: Path
    shape: tuple[int, int]
    chunk_rows: int
    dtype: str = "int32"

    @classmethod
    def open(cls, path: Path) -> Self:
        """Return a handle on the store in a folder."""
        metadata = json.loads((path / "zarr.json").read_text())
        return cls(
            path=path.absolute(),
            shape=tuple(metadata["shape"]),
            chunk_rows=metadata["chunk_grid"]["configuration"]["chunk_shape"][0],
            dtype=metadata["data_type"],
        )

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], chunk_rows: int | None = None, dtype: str = "int32") -> Self:
        """Make a store in a new folder. Each chunk must be written before it is read."""
        n_rows, n_samples = shape
        chunk_rows = chunk_rows or CHUNK_CELLS // n_samples
        chunk_rows = max(1, min(n_rows, chunk_rows))
        store = cls(path=Path(path).absolute(), shape=shape, chunk_rows=chunk_rows, dtype=dtype)
        store.path.mkdir()
        (store.path / "zarr.json").write_text(json.dumps(store._metadata()))
        return store

    def write(self, first_row: int, counts_ts: np.ndarray) -> None:
        """Set the rows of one or more whole chunks. Threads may write at once, each to its own chunks."""
        n_rows, n_samples = self.shape
        size = self.chunk_rows
        end_row = first_row + len(counts_ts)
        is_aligned = first_row % size == 0 and (end_row % size == 0 or end_row == n_rows)
        if not is_aligned or end_row > n_rows or counts_ts.shape[1] != n_samples:
            raise ValueError(f"Write whole chunks of {size} rows x {n_samples} samples.")
        for start in range(0, len(counts_ts), size):
            self._write_chunk((first_row + start) // size, counts_ts[start : start + size])

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of the given sorted rows, as a new C-contiguous array."""
        n_rows, n_samples = self.shape
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and (rows[0] < 0 or rows[-1] >= n_rows or (np.diff(rows) < 0).any()):
            raise IndexError(f"Rows must be sorted, and lie from 0 to {n_rows - 1}.")
        counts_ts = np.empty((len(rows), n_samples), dtype=self._stored_dtype)
        chunks, offsets = np.divmod(rows, self.chunk_rows)
        starts, stops = stretches(changes(chunks))
        for start, stop in zip(starts, stops, strict=True):
            self._read_rows(chunks[start], offsets[start:stop], out_ts=counts_ts[start:stop])
        return counts_ts

    @property
    def _stored_dtype(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")

    def _metadata(self) -> dict[str, Any]:
        """Return the content of zarr.json."""
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "dimension_names": ["target", "sample"],
            "data_type": self.dtype,
            "fill_value": MISSING,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [self.chunk_rows, self.shape[1]]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": _BLOSC | {"typesize": np.dtype(self.dtype).itemsize}},
                {"name": "crc32c"},
            ],
        }

    def _write_chunk(self, index: int, chunk_ts: np.ndarray) -> None:
        chunk_ts = np.ascontiguousarray(chunk_ts, dtype=self._stored_dtype)
        n_missing_rows = self.chunk_rows - len(chunk_ts)
        if n_missing_rows:  # Zarr's last chunk is as large as the others
            chunk_ts = np.pad(chunk_ts, ((0, n_missing_rows), (0, 0)), constant_values=MISSING)
        packed = _codec().encode(chunk_ts)
        with whole_file(self._chunk_path(index)) as file:
            file.writelines([packed, _checksum(packed)])

    def _read_rows(self, index: int, offsets: np.ndarray, out_ts: np.ndarray) -> None:
        """Read some rows of one chunk into an array."""
        if np.array_equal(offsets, np.arange(self.chunk_rows)):
            self._read_chunk(index, out_ts)
            return
        chunk_ts = np.empty((self.chunk_rows, self.shape[1]), self._stored_dtype)
        self._read_chunk(index, chunk_ts)
        np.take(chunk_ts, offsets, axis=0, out=out_ts, mode="clip")  # the default mode would go through a buffer

    def _read_chunk(self, index: int, out_ts: np.ndarray) -> None:
        """Check a whole chunk, and read it into an array of its size."""
        path = self._chunk_path(index)
        try:
            with open(path, "rb", buffering=0) as file:
                file_bytes = os.fstat(file.fileno()).st_size
                packed = file.read(max(file_bytes - _CHECKSUM_BYTES, 0))
                checksum = file.read()
        except FileNotFoundError:
            raise InputError(f"{path} is missing. {_ADVICE}") from None
        # A chunk of another size would fill the array only in part.
        unpacked_bytes = int.from_bytes(packed[_BLOSC_SIZE_FIELD], "little")
        if _checksum(packed) != checksum or unpacked_bytes != out_ts.nbytes:
            raise InputError(f"{path} is damaged. {_ADVICE}")
        _codec().decode(packed, out=out_ts)

    def _chunk_path(self, index: int) -> Path:
        return self.path / f"c.{index}.0"


def _checksum(packed: bytes) -> bytes:
    return google_crc32c.value(packed).to_bytes(_CHECKSUM_BYTES, "little")


def _codec() -> Any:
    from numcodecs import blosc  # on first use, to keep `--help` quick

    blosc.use_threads = False  # as zarr sets it, or Blosc would start a thread for each of the machine's cores
    return blosc.Blosc(_BLOSC["cname"], _BLOSC["clevel"], blosc.SHUFFLE)
