"""Blocks of targets, and the tiles in which a task works through one.

The cuts follow from the cohort's shape alone, and never from the number of workers, so results do not depend on that.
The sizes here were chosen for speed and memory, by judgement.
"""

import math
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from covmodel.core.arrays import Array, Columns, spans
from covmodel.core.device import array_module, is_on_gpu

# Each task costs a cluster some milliseconds, so blocks are large. But there should be enough to share out.
MIN_BLOCK_CELLS = 60_000
MAX_BLOCK_CELLS = 1_600_000
MIN_BLOCKS = 8

# With many samples, those cells are so few targets that a block's borders and sums would cost more than its cells.
# Such a block may have up to this many cells, to reach a number of targets in this range. It has at least one stretch.
WIDE_BLOCK_CELLS = 6_000_000
MIN_WIDE_BLOCK_TARGETS = 128
MAX_WIDE_BLOCK_TARGETS = 2048

TILE_CELLS = 200_000  # smaller tiles would suit a core's cache, but threads would then queue for the GIL
MIN_TILE_TARGETS = 32  # so that the work that a tile does once for each sample is shared by many cells
# With very many samples, a tile takes fewer targets than it would like, down to a number that products still need.
MAX_TILE_CELLS = 4_000_000
LEAST_WIDE_TILE_TARGETS = 16
TILE_MULTIPLE = 8  # the float32 numbers in an AVX2 register

# A task that works on each sample by itself takes a group of at most this many, which bounds its memory.
GROUP_SAMPLES = 8192

STRETCH_TARGETS = 64  # enough adjacent targets for the HMM to see an event with its flanks


class Block(Protocol):
    """Some rows of the masked counts, which are held in memory or can be read."""

    @property
    def rows(self) -> np.ndarray:
        """The block's targets, as rows of the cohort."""

    def __getitem__(self, index: Any) -> Self:
        """Return a block of some of these targets."""

    def load(self) -> "HeldBlock":
        """Return the block with its counts in memory."""


@dataclass(frozen=True)
class HeldBlock(Columns):
    """A block whose counts are in the memory of its device."""

    rows: np.ndarray
    counts_ts: Array  # negative where masked

    def __getitem__(self, index: Any) -> Self:
        """Return a block of some of these targets."""
        index_on_device = array_module(self.counts_ts).asarray(index)
        return type(self)(rows=self.rows[index], counts_ts=self.counts_ts[index_on_device])

    def load(self) -> Self:
        """Return this block, whose counts are in memory already."""
        return self


def block_size(n_targets: int, n_samples: int) -> int:
    """Return the number of targets in a block, for a cohort of this shape. It is a whole number of stretches."""
    cells = np.clip(n_targets * n_samples // MIN_BLOCKS, MIN_BLOCK_CELLS, MAX_BLOCK_CELLS)
    wide_targets = np.clip(n_targets / MIN_BLOCKS, MIN_WIDE_BLOCK_TARGETS, MAX_WIDE_BLOCK_TARGETS)
    wide_targets = min(wide_targets, WIDE_BLOCK_CELLS / n_samples)
    return _round_up(max(cells / n_samples, wide_targets), STRETCH_TARGETS)


def cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Return the rows in pieces of `size`. The last piece may be shorter."""
    return [rows[piece] for piece in _slices(len(rows), size)]


def tiles(array_ts: Array, least: int = MIN_TILE_TARGETS) -> list[slice]:
    """Return slices to work on one at a time, of at least `least` targets if that many fit. A GPU takes all at once."""
    n_targets, n_samples = array_ts.shape
    if is_on_gpu(array_ts):
        return _slices(n_targets, n_targets)
    size = TILE_CELLS // n_samples // TILE_MULTIPLE * TILE_MULTIPLE
    most = max(MAX_TILE_CELLS // n_samples // TILE_MULTIPLE * TILE_MULTIPLE, LEAST_WIDE_TILE_TARGETS)
    return _slices(n_targets, min(max(size, least), most))


def sample_groups(n_samples: int) -> list[slice]:
    """Return the groups of samples that each get a task of their own. Only a wide cohort has more than one."""
    return _slices(n_samples, GROUP_SAMPLES)


def is_wide(n_samples: int) -> bool:
    """Tell whether a cohort has so many samples that what a block keeps for each of them must be sparing."""
    return n_samples > GROUP_SAMPLES


def spread_stretches(n_targets: int, wanted: int) -> np.ndarray:
    """Return about `wanted` rows in evenly spaced stretches, or all rows if they are at most twice as many."""
    if n_targets <= 2 * wanted:
        return np.arange(n_targets)
    n_stretches = max(1, wanted // STRETCH_TARGETS)
    starts = np.linspace(0, n_targets - STRETCH_TARGETS, n_stretches).astype(np.int64)
    return spans(starts, starts + STRETCH_TARGETS)


def _slices(length: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]


def _round_up(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple
