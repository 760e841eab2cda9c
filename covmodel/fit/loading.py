"""Cuts rows of a cohort into blocks. As many stay on the workers as fit there, and the others are read at each use."""

from dataclasses import dataclass, replace
from itertools import compress
from operator import attrgetter
from typing import Any, Self

import numpy as np

from covmodel.blocks.block import MIN_BLOCKS, HeldBlock, block_size
from covmodel.blocks.memory import measure_memory_budget
from covmodel.blocks.pool import Pool
from covmodel.blocks.store import MISSING
from covmodel.core.arrays import Sized
from covmodel.core.device import to_device
from covmodel.data.cohort import Counts
from covmodel.em.params import SavedTargets
from covmodel.fit.block_state import TargetProperties
from covmodel.fit.blockset import BlockSet
from covmodel.hmm.broad import window_size
from covmodel.hmm.transitions import CommonCnvs, stay_chances
from covmodel.hmm.windows import assign_windows
from covmodel.survey.masks import Masks, mask_cells
from covmodel.survey.survey import Survey

BYTES_PER_CELL = 4  # a count is an int32


@dataclass(frozen=True)
class StoredBlock(Sized):
    """A block that is read from the store, and masked, each time that a task needs it."""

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
        """Read the counts onto the device."""
        counts_ts = mask_cells(self.store.read(self.rows), self.region_t, self.lacking_tg, self.masks)
        counts_ts[~self.usable_t] = MISSING
        return HeldBlock(rows=self.rows, counts_ts=to_device(counts_ts, self.device))


@dataclass(frozen=True)
class OpenBlock(Sized):
    """What a worker keeps of a block for the whole fit."""

    block: StoredBlock | HeldBlock
    properties: TargetProperties


def open_block(
    rows: np.ndarray, properties: TargetProperties, is_held: bool, *, store: Counts, masks: Masks, device: str
) -> OpenBlock:
    """Return a block for a worker to keep: with its counts if it `is_held`, and else with the way to read them."""
    block = StoredBlock(
        rows=rows,
        region_t=properties.region_t,
        usable_t=properties.usable_t,
        lacking_tg=properties.lacking_tg,
        store=store,
        masks=masks,
        device=device,
    )
    return OpenBlock(block=block.load() if is_held else block, properties=properties)


class Loader:
    """Makes the block sets of one fit.

    `sizes` gives the targets in a block, by the number of targets in the set. It is filled as sets are made.
    A checkpoint keeps it, because on a GPU it follows the GPU's size.
    """

    def __init__(
        self,
        *,
        store: Counts,
        survey: Survey,
        covariate_tb: np.ndarray,
        saved: SavedTargets | None,
        saved_common: CommonCnvs | None,
        pool: Pool,
        device: str,
        block_targets: int | None,
        sizes: dict[int, int],
    ) -> None:
        self._store = store
        self._survey = survey
        self._masks = pool.share(survey.masks)
        self._covariate_tb = covariate_tb
        self._saved = saved
        self._saved_common = saved_common
        self._pool = pool
        self._device = device
        self._block_targets = block_targets
        self.window_t = assign_windows(survey.region_t, window_size(len(survey.region_t)))
        self.sizes = sizes
        self.budget = measure_memory_budget(pool, device)

    def load(self, rows: np.ndarray, spare_bytes: int = 0, overlap: int = 0) -> BlockSet:
        """Cut some rows into blocks, of which up to `spare_bytes` are held. Each also has `overlap` rows before it."""
        size = self.sizes.setdefault(len(rows), self._block_size(len(rows)))
        parts = [slice(max(first - overlap, 0), first + size) for first in range(0, len(rows), size)]
        properties = self._properties(rows)
        pool = self._pool
        n_samples = self._store.shape[1]
        block_bytes = [len(rows[part]) * n_samples * BYTES_PER_CELL for part in parts]
        are_held = _held_blocks(block_bytes, spare_bytes)
        sources = {"store": self._store, "masks": self._masks, "device": self._device}
        givens = [(rows[part], properties[part], is_held) for part, is_held in zip(parts, are_held, strict=True)]
        opened = list(pool.map_rows(open_block, givens, pool.spread(len(parts)), **sources))
        return BlockSet(
            pool=pool,
            block_rows=[rows[part] for part in parts],
            blocks=pool.derive_each(attrgetter("block"), opened),
            properties=pool.derive_each(attrgetter("properties"), opened),
            linked_t=np.concatenate([properties.stay_t[part] > 0 for part in parts]),
            n_samples=n_samples,
            held_bytes=sum(compress(block_bytes, are_held)),
        )

    def _properties(self, rows: np.ndarray) -> TargetProperties:
        survey = self._survey
        return TargetProperties(
            region_t=survey.region_t[rows],
            usable_t=survey.status_t[rows] == 0,
            stay_t=stay_chances(rows, survey.chain_t, survey.places.start_t, survey.places.end_t),
            window_t=self.window_t[rows],
            covariate_tb=self._covariate_tb[rows],
            lacking_tg=survey.lacking_tg[rows],
            saved=None if self._saved is None else self._saved[rows],
            saved_common=None if self._saved_common is None else self._saved_common[rows],
        )

    def _block_size(self, n_targets: int) -> int:
        """Return the targets in a block. On a GPU it is a whole multiple of the CPU's, which cuts the evidence too."""
        if self._block_targets:
            return self._block_targets
        n_samples = self._store.shape[1]
        cpu_size = block_size(n_targets, n_samples)
        gpu_cells = min(self.budget.gpu_block_cells, n_targets * n_samples // MIN_BLOCKS)
        return cpu_size * max(1, round(gpu_cells / n_samples / cpu_size))


def _held_blocks(block_bytes: list[int], spare_bytes: int) -> list[bool]:
    """Tell which blocks stay in memory. They are evenly spaced, so that each worker has its share of them."""
    n_blocks = len(block_bytes)
    n_held = n_blocks if sum(block_bytes) <= spare_bytes else spare_bytes // max(block_bytes)
    held = {place * n_blocks // n_held for place in range(n_held)}
    return [number in held for number in range(n_blocks)]
