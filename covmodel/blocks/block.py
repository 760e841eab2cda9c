"""Blocks of targets. Their cuts follow from the cohort's shape alone, never from the number of workers."""

import math
from dataclasses import dataclass

import numpy as np

from covmodel.arrays import Array, Columns, spans
from covmodel.blocks.device import is_on_gpu

BLOCK_CELLS = (60_000, 400_000)
MIN_BLOCKS = 8
TILE_CELLS = 65_536  # the arrays of a tile fit a core's cache
MIN_TILE_TARGETS = 32
RUN_TARGETS = 64


@dataclass(frozen=True)
class Block(Columns):
    rows: np.ndarray
    counts_ts: Array  # negative where masked


def block_size(n_targets: int, n_samples: int) -> int:
    cells = np.clip(n_targets * n_samples // MIN_BLOCKS, *BLOCK_CELLS)
    return math.ceil(cells / n_samples / RUN_TARGETS) * RUN_TARGETS


def cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def tiles(array_ts: Array) -> list[slice]:
    """Slices of targets to work on at a time. A GPU takes them all at once."""
    n_targets, n_samples = array_ts.shape
    size = n_targets if is_on_gpu(array_ts) else max(1, TILE_CELLS // n_samples // MIN_TILE_TARGETS) * MIN_TILE_TARGETS
    return [slice(first, min(first + size, n_targets)) for first in range(0, n_targets, size)]


def spread_runs(n_targets: int, wanted: int) -> np.ndarray:
    """About `wanted` rows, in evenly spaced runs that let the HMM see events. All rows, if that saves little."""
    if n_targets <= 2 * wanted:
        return np.arange(n_targets)
    starts = np.linspace(0, n_targets - RUN_TARGETS, max(1, wanted // RUN_TARGETS)).astype(np.int64)
    return spans(starts, starts + RUN_TARGETS)
