"""A matrix of whole numbers on disk: a Zarr (version 3) array of targets x samples.

It has a file for each chunk of adjacent targets. `chunks.py` has what those files hold.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.blocks.chunks import BITSHUFFLE_MULTIPLE, MISSING, DamagedChunkError, TiledChunks, by_piece
from covmodel.core.files import whole_file
from covmodel.errors import InputError

CHUNK_CELLS = 100_000  # that readers of counts hand on at a time. By judgement: they stay in a core's cache.
# Tuned for speed: a file costs as much as 50,000 counts, and a compressed chunk is decoded whole for any of its rows.
COMPRESSED_CHUNK_CELLS = 250_000

_ADVICE = "Copy the folder again, or make it again from its inputs."


@dataclass(frozen=True)
class MatrixStore:
    """A handle on a stored matrix. It holds nothing open, so that threads can share it and workers can be sent it.

    In a new store, each chunk must be written before it is read.
    """

    path: Path
    shape: tuple[int, int]
    chunks: TiledChunks
    dtype: str = "int32"

    @classmethod
    def open(cls, path: Path) -> Self:
        """Return a handle on the Zarr array in a folder."""
        metadata = json.loads((path / "zarr.json").read_text())
        chunks = TiledChunks.of_metadata(metadata)
        return cls(path=path.absolute(), shape=tuple(metadata["shape"]), chunks=chunks, dtype=metadata["data_type"])

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], chunk_rows: int | None = None) -> Self:
        """Make a Zarr array of counts in a new folder, to be read in whole rows."""
        n_rows, n_samples = shape
        chunk_rows = max(1, min(n_rows, chunk_rows or COMPRESSED_CHUNK_CELLS // n_samples))
        return cls._create(path, shape, TiledChunks.whole((chunk_rows, n_samples), "shuffle"), "int32")

    @classmethod
    def create_tiled(cls, path: Path, shape: tuple[int, int], chunk_rows: int, *, dtype: str, shuffle: str) -> Self:
        """Make a Zarr array in a new folder, from whose large chunks a few targets or samples can be read alone."""
        n_rows, n_samples = shape
        chunk_rows = min(chunk_rows, math.ceil(n_rows / BITSHUFFLE_MULTIPLE) * BITSHUFFLE_MULTIPLE)
        return cls._create(path, shape, TiledChunks.cut((chunk_rows, n_samples), shuffle), dtype)

    @classmethod
    def _create(cls, path: Path, shape: tuple[int, int], chunks: TiledChunks, dtype: str) -> Self:
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "dimension_names": ["target", "sample"],
            "data_type": dtype,
            "fill_value": MISSING,
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        }
        path.mkdir()
        (path / "zarr.json").write_text(json.dumps(metadata | chunks.metadata(np.dtype(dtype))))
        return cls(path=path.absolute(), shape=shape, chunks=chunks, dtype=dtype)

    @property
    def chunk_rows(self) -> int:
        """The targets in a chunk."""
        return self.chunks.shape[0]

    @property
    def tile_samples(self) -> int:
        """How many adjacent samples are decoded to read one of them."""
        return self.chunks.tile_shape[1]

    def write(self, first_row: int, values_ts: np.ndarray) -> None:
        """Set the rows of one or more whole chunks. Threads may write at once, each to its own chunks."""
        n_rows, n_samples = self.shape
        size = self.chunk_rows
        end_row = first_row + len(values_ts)
        is_aligned = first_row % size == 0 and (end_row % size == 0 or end_row == n_rows)
        if not is_aligned or end_row > n_rows or values_ts.shape[1] != n_samples:
            raise ValueError(f"Write whole chunks of {size} rows x {n_samples} samples.")
        for start in range(0, len(values_ts), size):
            with whole_file(self._chunk_path((first_row + start) // size)) as file:
                self.chunks.write(file, np.asarray(values_ts[start : start + size], self._stored_dtype))

    def read(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the values of some sorted rows, in some sorted columns or else all, as a new C-contiguous array."""
        n_rows, n_samples = self.shape
        rows = _require_sorted(rows, n_rows, "Rows")
        columns = np.arange(n_samples) if columns is None else _require_sorted(columns, n_samples, "Columns")
        values_ts = np.empty((len(rows), len(columns)), dtype=self._stored_dtype)
        if not values_ts.size:
            return values_ts
        for index, out_rows, own_rows in by_piece(rows, self.chunk_rows):
            self._read_chunk(index, own_rows, columns, out_ts=values_ts[out_rows])
        return values_ts

    @property
    def _stored_dtype(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")

    def _read_chunk(self, index: int, rows: np.ndarray, columns: np.ndarray, out_ts: np.ndarray) -> None:
        path = self._chunk_path(index)
        try:
            with open(path, "rb", buffering=0) as file:
                self.chunks.read(file, rows, columns, out_ts)
        except FileNotFoundError:
            raise InputError(f"{path} is missing. {_ADVICE}") from None
        except DamagedChunkError:
            raise InputError(f"{path} is damaged. {_ADVICE}") from None

    def _chunk_path(self, index: int) -> Path:
        return self.path / f"c.{index}.0"


def _require_sorted(places: np.ndarray, length: int, what: str) -> np.ndarray:
    places = np.asarray(places, dtype=np.int64)
    if len(places) and (places[0] < 0 or places[-1] >= length or (places[1:] < places[:-1]).any()):
        raise IndexError(f"{what} must be sorted, and lie from 0 to {length - 1}.")
    return places
