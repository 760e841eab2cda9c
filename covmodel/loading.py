"""Cuts rows of a cohort into blocks. As many stay on the workers as fit there, and the others are read at each use."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from covmodel.arrays import Sized
from covmodel.blocks.block import MIN_BLOCKS, HeldBlock, block_size
from covmodel.blocks.device import to_device
from covmodel.blocks.memory import measure_room
from covmodel.blocks.pool import Pool
from covmodel.blocks.store import MISSING
from covmodel.blockset import BlockSet
from covmodel.calling.transitions import stay_chances
from covmodel.cohort import Counts
from covmodel.em.params import Memory
from covmodel.masks import Masks, mask_cells
from covmodel.state import Facts
from covmodel.survey import Survey

BYTES_PER_CELL = 4


@dataclass(frozen=True)
class StoredBlock(Sized):
    rows: np.ndarray
    region_t: np.ndarray
    usable_t: np.ndarray
    lacking_tg: np.ndarray
    store: Counts
    masks: Masks
    device: str

    def __getitem__(self, index: Any) -> Self:
        columns = ("rows", "region_t", "usable_t", "lacking_tg")
        return replace(self, **{name: getattr(self, name)[index] for name in columns})

    def load(self) -> HeldBlock:
        counts_ts = mask_cells(self.store.read(self.rows), self.region_t, self.lacking_tg, self.masks)
        counts_ts[~self.usable_t] = MISSING
        return HeldBlock(self.rows, to_device(counts_ts, self.device))


def stored_block(rows: np.ndarray, facts: Facts, **sources: Any) -> StoredBlock:
    return StoredBlock(rows, facts.region_t, facts.usable_t, facts.lacking_tg, **sources)


def held_block(rows: np.ndarray, facts: Facts, **sources: Any) -> HeldBlock:
    return stored_block(rows, facts, **sources).load()


class Loader:
    def __init__(
        self,
        store: Counts,
        survey: Survey,
        window_t: np.ndarray,
        covariate_tb: np.ndarray,
        memory: Memory | None,
        pool: Pool,
        device: str,
        block_targets: int | None,
        sizes: dict[int, int],
    ) -> None:
        self._survey, self._window_t, self._covariate_tb, self._pool = survey, window_t, covariate_tb, pool
        self._sources = {"store": store, "masks": pool.share(survey.masks), "device": device}
        self._n_samples, self._block_targets, self._memory = store.shape[1], block_targets, memory
        self.sizes = sizes  # by the number of targets. A checkpoint keeps them, as free GPU memory varies.
        self.room = measure_room(pool, device)

    def _size(self, n_targets: int) -> int:
        """A GPU's blocks are whole multiples of the CPU's, which are the chunks of the evidence."""
        if self._block_targets:
            return self._block_targets
        size, client = block_size(n_targets, self._n_samples), self._pool.client
        cells = min(self.room.gpu_block_cells, n_targets * self._n_samples // (MIN_BLOCKS if client else 1))
        return size * max(1, round(cells / self._n_samples / size))

    def load(self, rows: np.ndarray, spare_bytes: int, overlap: int = 0) -> BlockSet:
        """Each block also has the `overlap` rows before its own."""
        survey, places, pool = self._survey, self._survey.places, self._pool
        size = self.sizes.setdefault(len(rows), self._size(len(rows)))
        stay_t = stay_chances(rows, survey.chain_t, places.start_t, places.end_t)
        columns = survey.region_t[rows], survey.status_t[rows] == 0, stay_t, self._window_t[rows]
        facts = Facts(*columns, self._covariate_tb[rows], survey.lacking_tg[rows], self._memory and self._memory[rows])
        parts = [slice(max(first - overlap, 0), first + size) for first in range(0, len(rows), size)]
        blocks = BlockSet(pool, [rows[part] for part in parts], [facts[part] for part in parts])
        for part, own in zip(blocks.rows, blocks.facts, strict=True):
            held_bytes = len(part) * self._n_samples * BYTES_PER_CELL
            is_held = blocks.held_bytes + held_bytes <= spare_bytes
            blocks.blocks.append(pool.submit(held_block if is_held else stored_block, part, own, **self._sources))
            blocks.held_bytes += is_held * held_bytes
        return blocks
