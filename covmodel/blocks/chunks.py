"""How a file holds a chunk of a matrix: in tiles, each of which is compressed.

Tiles go straight through Zarr's codec library. The `zarr` package opens the result, but is not used here: its event
loop costs four times as much as the compression, holds the GIL, and works on threads that the caller was not given.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, Self

import google_crc32c
import numpy as np

MISSING = -1  # an empty cell: a no-call, never a zero

# Tuned for speed: each tile costs as much as 20,000 cells, and larger ones make a few cells dearer to read.
MIN_TILE_CELLS = 120_000
MAX_TILE_SAMPLES = 256
BITSHUFFLE_MULTIPLE = 8  # Blosc leaves bits unshuffled unless the number of cells is a multiple of this

# Zarr's names for the settings of Blosc, with its numbers for the shuffles. Measured: a shuffle of bytes is faster to
# read, and one of bits saves up to a third of the size. Higher levels save little, and these blocks are the fastest.
_SHUFFLES = {"shuffle": 1, "bitshuffle": 2}
_BLOCK_BYTES = {"shuffle": 2**17, "bitshuffle": 0}
_COMPRESSOR = "lz4"
_LEVEL = 1

_BLOSC_SIZE_FIELD = slice(4, 8)  # where Blosc's header gives the size of what it holds
_CHECKSUM_BYTES = 4
_CHECKSUM_OF_WHOLE = 0x48674BC7  # the CRC-32C of any bytes that end with their own
_INDEX_DTYPE = np.dtype("<u8")
_ABSENT = 2**64 - 1  # in the index, for a tile that lies beyond the matrix
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_CHECKSUM = {"name": "crc32c"}


class DamagedChunkError(Exception):
    """A chunk's file is not as it was written."""


@dataclass(frozen=True)
class TiledChunks:
    """Chunks as Zarr (version 3) holds them. Each tile is compressed and checked alone, and so can be read alone.

    A chunk of several tiles is what Zarr calls a shard: its tiles end to end, and then an index of their places.
    """

    shape: tuple[int, int]  # of a chunk, which whole tiles fill. So it may be wider than the matrix.
    tile_shape: tuple[int, int]
    shuffle: str

    @classmethod
    def whole(cls, shape: tuple[int, int], shuffle: str) -> Self:
        """Return the chunks that are one tile each."""
        return cls(shape=shape, tile_shape=shape, shuffle=shuffle)

    @classmethod
    def cut(cls, shape: tuple[int, int], shuffle: str) -> Self:
        """Return the chunks of a shape, cut into the smallest tiles of at least MIN_TILE_CELLS that fill it."""
        n_rows, n_samples = shape
        n_across = math.ceil(n_samples / MAX_TILE_SAMPLES)
        width = math.ceil(n_samples / n_across)
        heights = range(BITSHUFFLE_MULTIPLE, n_rows, BITSHUFFLE_MULTIPLE)
        height = next((rows for rows in heights if n_rows % rows == 0 and rows * width >= MIN_TILE_CELLS), n_rows)
        return cls(shape=(n_rows, n_across * width), tile_shape=(height, width), shuffle=shuffle)

    @classmethod
    def of_metadata(cls, metadata: dict[str, Any]) -> Self:
        """Return the chunks that an array's zarr.json describes."""
        shape = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        first = metadata["codecs"][0]
        tiles = first["configuration"] if first["name"] == "sharding_indexed" else metadata
        shuffle = tiles["codecs"][1]["configuration"]["shuffle"]
        return cls(shape=shape, tile_shape=tuple(tiles.get("chunk_shape", shape)), shuffle=shuffle)

    def metadata(self, dtype: np.dtype) -> dict[str, Any]:
        """Return the part of zarr.json that describes the chunks."""
        blosc = {
            "cname": _COMPRESSOR,
            "clevel": _LEVEL,
            "shuffle": self.shuffle,
            "blocksize": _BLOCK_BYTES[self.shuffle],
            "typesize": dtype.itemsize,
        }
        codecs = [_LITTLE_ENDIAN, {"name": "blosc", "configuration": blosc}, _CHECKSUM]
        if self.tile_shape != self.shape:
            shards = {"chunk_shape": self.tile_shape, "codecs": codecs, "index_codecs": [_LITTLE_ENDIAN, _CHECKSUM]}
            codecs = [{"name": "sharding_indexed", "configuration": shards | {"index_location": "end"}}]
        return {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.shape}}, "codecs": codecs}

    def write(self, file: BinaryIO, chunk_ts: np.ndarray) -> None:
        """Write a chunk into an empty file."""
        height, width = self.tile_shape
        index_ij2 = np.full(self._index_shape, _ABSENT, _INDEX_DTYPE)
        pieces = []
        n_bytes = 0
        for i, top in enumerate(range(0, len(chunk_ts), height)):
            for j, left in enumerate(range(0, chunk_ts.shape[1], width)):
                packed = self._compress(chunk_ts[top : top + height, left : left + width])
                pieces += [packed, _checksum(packed)]
                index_ij2[i, j] = n_bytes, len(packed) + _CHECKSUM_BYTES
                n_bytes += len(packed) + _CHECKSUM_BYTES
        if self.tile_shape != self.shape:
            pieces += [index_ij2.tobytes(), _checksum(index_ij2.tobytes())]
        file.write(b"".join(pieces))  # the system takes one long write much faster than many short ones

    def read(self, file: BinaryIO, rows: np.ndarray, columns: np.ndarray, out_ts: np.ndarray) -> None:
        """Read some sorted rows and columns of a chunk into an array."""
        height, width = self.tile_shape
        index_ij2 = self._read_index(file)
        tile_ts = np.empty(self.tile_shape, out_ts.dtype)
        across = [(j, out_columns, _as_slice(own)) for j, out_columns, own in by_piece(columns, width)]
        for i, out_rows, own_rows in by_piece(rows, height):
            tile_rows = _as_slice(own_rows)
            for j, out_columns, tile_columns in across:
                packed = _read_checked(file, *index_ij2[i, j].tolist())
                part_ts = out_ts[out_rows, out_columns]
                is_run = isinstance(tile_rows, slice) and isinstance(tile_columns, slice)
                if is_run and part_ts.shape == self.tile_shape and part_ts.flags.c_contiguous:
                    _decompress(packed, part_ts)
                else:
                    _decompress(packed, tile_ts)
                    part_ts[:] = tile_ts[tile_rows][:, tile_columns]

    @property
    def _index_shape(self) -> tuple[int, int, int]:
        """The tiles down and across, each of which has its place in the file and its size."""
        return self.shape[0] // self.tile_shape[0], self.shape[1] // self.tile_shape[1], 2

    def _read_index(self, file: BinaryIO) -> np.ndarray:
        file_bytes = os.fstat(file.fileno()).st_size
        if self.tile_shape == self.shape:
            return np.array([[[0, file_bytes]]])
        n_bytes = math.prod(self._index_shape) * _INDEX_DTYPE.itemsize + _CHECKSUM_BYTES
        index = _read_checked(file, file_bytes - n_bytes, n_bytes)
        return np.frombuffer(index, _INDEX_DTYPE).reshape(self._index_shape)

    def _compress(self, part_ts: np.ndarray) -> bytes:
        if part_ts.shape != self.tile_shape:  # Zarr's tiles at the edges are as large as the others
            lacking = np.subtract(self.tile_shape, part_ts.shape)
            part_ts = np.pad(part_ts, ((0, lacking[0]), (0, lacking[1])), constant_values=MISSING)
        shuffle = _SHUFFLES[self.shuffle]
        tile_ts = np.ascontiguousarray(part_ts)
        return _blosc().compress(tile_ts, _COMPRESSOR.encode(), _LEVEL, shuffle, _BLOCK_BYTES[self.shuffle])


def by_piece(places: np.ndarray, size: int) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Yield each piece of `size` that some sorted rows or columns lie in, which of them do, and their places in it."""
    start = 0
    while start < len(places):
        piece = int(places[start]) // size
        stop = int(places.searchsorted((piece + 1) * size))
        yield piece, slice(start, stop), places[start:stop] - piece * size
        start = stop


def _as_slice(places: np.ndarray) -> slice | np.ndarray:
    """Return some places as a slice if they follow one another, since NumPy then need not gather them."""
    return slice(places[0], places[-1] + 1) if (places[1:] - places[:-1] == 1).all() else places


def _read_checked(file: BinaryIO, offset: int, n_bytes: int) -> memoryview:
    """Return some bytes of a file, without the checksum that they end with."""
    if offset < 0 or n_bytes == _ABSENT:
        raise DamagedChunkError
    content = os.pread(file.fileno(), n_bytes, offset)
    if len(content) != n_bytes or google_crc32c.value(content) != _CHECKSUM_OF_WHOLE:
        raise DamagedChunkError
    return memoryview(content)[:-_CHECKSUM_BYTES]


def _decompress(packed: memoryview, out_ts: np.ndarray) -> None:
    # A tile of another size would fill the array only in part.
    if int.from_bytes(packed[_BLOSC_SIZE_FIELD], "little") != out_ts.nbytes:
        raise DamagedChunkError
    _blosc().decompress(packed, out_ts)


def _checksum(content: bytes) -> bytes:
    return google_crc32c.value(content).to_bytes(_CHECKSUM_BYTES, "little")


@cache
def _blosc() -> Any:
    from numcodecs import blosc  # on first use, to keep `--help` quick

    blosc.use_threads = False  # as zarr sets it, or Blosc would start a thread for each of the machine's cores
    return blosc
