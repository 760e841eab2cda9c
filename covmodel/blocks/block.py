"""Blocks of targets. Their cuts follow from the cohort's shape alone, never from the number of workers."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from covmodel.core.arrays import Array, Columns, spans
from covmodel.core.device import array_module, is_on_gpu

BLOCK_CELLS = (60_000, 1_600_000)  # each task costs a cluster some milliseconds, so blocks are large
MIN_BLOCKS = 8
# With many samples a block has this many targets all the same, or its borders and sums would cost more than its cells.
WIDE_BLOCK_TARGETS = (128, 2048)
WIDE_BLOCK_CELLS = 6_000_000
TILE_CELLS = 200_000  # smaller tiles would suit a core's cache, but threads would then queue for the GIL
MIN_TILE_TARGETS = 32
MIN_TILE_SAMPLES = 256
STRETCH_TARGETS = 64


class Block(Protocol):
    """Some rows of the masked counts, which are held or can be read."""

    @property
    def rows(self) -> np.ndarray: ...

    def __getitem__(self, index: Any) -> Self: ...

    def load(self) -> "HeldBlock": ...


@dataclass(frozen=True)
class HeldBlock(Columns):
    rows: np.ndarray
    counts_ts: Array  # negative where masked

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[index], self.counts_ts[array_module(self.counts_ts).asarray(index)])

    def load(self) -> Self:
        return self


def block_size(n_targets: int, n_samples: int) -> int:
    cells = np.clip(n_targets * n_samples // MIN_BLOCKS, *BLOCK_CELLS)
    least = np.clip(min(WIDE_BLOCK_CELLS / n_samples, n_targets / MIN_BLOCKS), *WIDE_BLOCK_TARGETS)
    return math.ceil(max(cells / n_samples, least) / STRETCH_TARGETS) * STRETCH_TARGETS


def cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def tiles(array_ts: Array, least: int = MIN_TILE_TARGETS) -> list[slice]:
    """Slices of targets to work on at a time. A GPU takes them all at once."""
    n_targets, n_samples = array_ts.shape
    size = n_targets if is_on_gpu(array_ts) else max(least, TILE_CELLS // n_samples // 8 * 8)
    return [slice(first, min(first + size, n_targets)) for first in range(0, n_targets, size)]


def sample_tiles(array_ts: Array) -> list[slice]:
    """Slices of samples, for the HMM. It needs all of a block's targets at once, and 60 bytes for each cell."""
    n_targets, n_samples = array_ts.shape
    count = 1 if is_on_gpu(array_ts) else max(1, n_targets * n_samples // TILE_CELLS)
    size = max(math.ceil(n_samples / count / 8) * 8, MIN_TILE_SAMPLES)
    return [slice(first, min(first + size, n_samples)) for first in range(0, n_samples, size)]


def spread_stretches(n_targets: int, wanted: int) -> np.ndarray:
    """About `wanted` rows, in evenly spaced runs that let the HMM see events. All rows, if that saves little."""
    if n_targets <= 2 * wanted:
        return np.arange(n_targets)
    starts = np.linspace(0, n_targets - STRETCH_TARGETS, max(1, wanted // STRETCH_TARGETS)).astype(np.int64)
    return spans(starts, starts + STRETCH_TARGETS)
