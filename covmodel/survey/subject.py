"""The cohort that is being surveyed, and the ways of reading it that every survey needs."""

import numpy as np

from covmodel.blocks.block import cut, spread_stretches
from covmodel.blocks.pool import Pool
from covmodel.data.cohort import Cohort, Counts
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates
from covmodel.survey.samples import Totals

# All three are by judgement. The first two are enough for a median, and bound the reading of a large cohort.
DEPTH_TARGETS = 4096
SPREAD_TARGETS = 400
MIN_AUTOSOMAL_TARGETS = 5  # with fewer, depth is measured on X too


class Subject:
    """A cohort, with the pool whose workers read it block by block."""

    def __init__(self, cohort: Cohort, pool: Pool, block_targets: int) -> None:
        self.pool = pool
        self.store = cohort.store
        self.block_targets = block_targets
        self.places = Coordinates(cohort.targets)
        # Names of contigs can be wrong, and then the targets may lie past their ends.
        self.stated_genome = cohort.genome if cohort.genome in self.places.fitting_builds() else None
        self.rows = np.arange(len(cohort.targets), dtype=np.int32)
        self.declared_sex_s = cohort.samples["declared_sex"].to_numpy(object)
        self.has_autosomes = bool(self.places.is_autosomal.sum() >= MIN_AUTOSOMAL_TARGETS)

    def in_blocks(self, values_t: np.ndarray) -> list[np.ndarray]:
        """Cut rows, or the values of targets, into one array for each task."""
        return cut(values_t, self.block_targets)

    def totals(self) -> Totals:
        """Read all counts, and return each sample's totals."""
        row_blocks = self.in_blocks(self.rows)
        nuclear_blocks = self.in_blocks(~self.places.is_mitochondrial)
        return self.pool.reduce(self.pool.lazy_map(_block_totals, row_blocks, nuclear_blocks, store=self.store))

    def depth_rows(self, allowed_t: np.ndarray | bool = True) -> np.ndarray:
        """Return the rows on which to measure the samples' depths: autosomal ones, if there are enough."""
        places = self.places
        suits_t = places.is_autosomal if self.has_autosomes else places.is_autosomal | places.is_x
        rows = np.flatnonzero(allowed_t & suits_t)
        if not len(rows):
            raise InputError("Read depth cannot be measured on Y alone. Add targets on other chromosomes.")
        return rows[spread_stretches(len(rows), DEPTH_TARGETS)]


def spread_rows(chosen_t: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of the chosen targets: all of them, or at least `SPREAD_TARGETS`."""
    rows = np.flatnonzero(chosen_t)
    step = max(1, len(rows) // SPREAD_TARGETS)
    return rows[::step]


def _block_totals(rows: np.ndarray, nuclear_t: np.ndarray, *, store: Counts) -> Totals:
    return Totals.of(rows, store.read(rows), nuclear_t)
