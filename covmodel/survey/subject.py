"""The cohort that is being surveyed, and the ways of reading it that every survey needs."""

import math
from functools import reduce
from operator import add

import numpy as np

from covmodel.blocks.block import spread_stretches
from covmodel.blocks.pool import Future, Pool
from covmodel.data.cohort import Cohort
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates
from covmodel.pca.depth import RATIO_BINS, depth_histograms, log_counts
from covmodel.survey.reader import Reader
from covmodel.survey.samples import Totals

# All three are by judgement. The first two are enough for a median, and bound the reading of a large cohort.
DEPTH_TARGETS = 4096
SPREAD_TARGETS = 400
MIN_AUTOSOMAL_TARGETS = 5  # with fewer, depth is measured on X too
TASKS_PER_THREAD = 4  # by judgement: enough for the threads to end a pass at about the same time
# A task that needs many rows at once takes at most about this many samples, which bounds its memory. They show the
# targets' depths and the bias as well as any more would. Each such task decompresses whole rows, so they must be few.
GROUP_SAMPLES = 32_000


class Subject:
    """A cohort, with the pool whose workers read it block by block."""

    def __init__(self, cohort: Cohort, pool: Pool, block_targets: int, device: str) -> None:
        self.pool = pool
        self.reader = Reader(store=cohort.store, device=device)
        self.block_targets = block_targets
        self.places = Coordinates(cohort.targets)
        # Names of contigs can be wrong, and then the targets may lie past their ends.
        self.stated_genome = cohort.genome if cohort.genome in self.places.fitting_builds() else None
        self.rows = np.arange(len(cohort.targets), dtype=np.int32)
        self.declared_sex_s = cohort.samples["declared_sex"].to_numpy(object)
        self.has_autosomes = bool(self.places.is_autosomal.sum() >= MIN_AUTOSOMAL_TARGETS)

    def parts(self, n_rows: int) -> list[slice]:
        """Cut some rows into a part for each task. What the tasks return must not depend on the cuts."""
        n_parts = min(math.ceil(n_rows / self.block_targets), TASKS_PER_THREAD * len(self.pool.thread_homes()))
        return [slice(n_rows * i // n_parts, n_rows * (i + 1) // n_parts) for i in range(n_parts)]

    def totals(self, rows: np.ndarray | None = None, reader: Future = None) -> Totals:
        """Return each sample's totals over some rows, or else over all."""
        rows = self.rows if rows is None else rows
        nuclear_t = ~self.places.is_mitochondrial[rows]
        parts = self.parts(len(rows))
        tasks = (self.pool.submit(_totals, reader or self.reader, rows[part], nuclear_t[part]) for part in parts)
        return self.pool.reduce(tasks)

    def median_ratios(
        self, reader: Future, rows: np.ndarray, guess_s: np.ndarray, trains_s: np.ndarray, known_t: np.ndarray | None
    ) -> np.ndarray:
        """Return each sample's median log ratio at some rows, as `depth_histograms` takes it, or NaN if it has none."""
        groups = sample_groups(trains_s)
        tasks = [
            self.pool.submit(_median_ratios, reader, rows, group, guess_s[group], trains_s[group], known_t)
            for group in groups
        ]
        return in_sample_order(self.pool.gather(tasks), groups)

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


def sample_groups(good_s: np.ndarray) -> list[np.ndarray]:
    """Deal the samples into groups with equal shares of the good ones. All but the widest cohorts are one group."""
    n_groups = math.ceil(good_s.sum() / GROUP_SAMPLES)
    if n_groups <= 1:
        return [np.arange(len(good_s))]
    # Samples may be in any order, such as father, mother and child, and each group must be like the whole cohort.
    order = np.random.default_rng(0).permutation(len(good_s))
    order = order[np.argsort(good_s[order], kind="stable")]
    return [np.sort(order[first::n_groups]) for first in range(n_groups)]


def in_sample_order(parts: list[np.ndarray], groups: list[np.ndarray]) -> np.ndarray:
    """Join the values of each group's samples into those of all samples."""
    return np.concatenate(parts)[np.argsort(np.concatenate(groups))]


def _totals(reader: Reader, rows: np.ndarray, nuclear_t: np.ndarray) -> Totals:
    pieces = reader.pieces(rows)
    return reduce(add, (Totals.of(rows[piece], counts_ts, nuclear_t[piece]) for piece, counts_ts in pieces))


def _median_ratios(
    reader: Reader,
    rows: np.ndarray,
    samples: np.ndarray,
    guess_s: np.ndarray,
    trains_s: np.ndarray,
    known_t: np.ndarray | None,
) -> np.ndarray:
    histogram_sj = np.zeros((len(samples), RATIO_BINS.count), np.int32)
    for piece, counts_ts in reader.pieces(rows, samples):
        own_t = None if known_t is None else known_t[piece]
        histogram_sj += depth_histograms(log_counts(counts_ts), guess_s, trains_s, own_t)
    return np.where(histogram_sj.any(axis=1), RATIO_BINS.median(histogram_sj), np.nan)
