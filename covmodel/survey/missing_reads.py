"""Finds the samples that lack reads where no living person lacks the DNA, as after a file was cut short.

One stretch without reads within a chromosome is a deletion, however long. A whole chromosome is not, and neither are
many separate loci.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Sums, changes, stretches
from covmodel.core.stats import row_quantile
from covmodel.data.cohort import Counts
from covmodel.genome import regions
from covmodel.survey.kits import DROPOUT_SHARE, LEAST_EXPECTED_READS, MANY_STRETCHES, MANY_TARGETS_SHARE
from covmodel.survey.masks import Masks, mask_cells, relative_depths
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.subject import Subject

# All of these are by judgement.
READ_TARGETS = 2400  # over all chromosomes; enough to see a share of 2%
# In a cohort, a target that this share of the samples lack lies in a common deletion.
COMMON_SHARE = 0.2
# A chromosome's targets stand for all of it if they lie in this many loci. With fewer, it takes two chromosomes.
MIN_CHROMOSOME_LOCI = 3
# Besides its longest stretch, a sample fails for this many separate stretches of whole loci, with this share of all.
MIN_FURTHER_STRETCHES = 2
MIN_FURTHER_SHARE = 0.05


@dataclass(frozen=True)
class _Tally(Sums):
    """How many targets or loci of each sample could be judged, and how many of them it lacks."""

    judged_s: np.ndarray
    lacked_s: np.ndarray
    stretches_s: np.ndarray  # of lacked ones

    @classmethod
    def of(cls, judged_js: np.ndarray, lacked_js: np.ndarray) -> tuple[Self, np.ndarray]:
        """Return the tally of one chromosome, and the length of each sample's longest stretch on it."""
        lacked_so_far_js = lacked_js.cumsum(axis=0, dtype=np.int32)
        # Only reads end a stretch: what cannot be judged is passed over.
        before_stretch_js = np.maximum.accumulate(lacked_so_far_js * (judged_js & ~lacked_js), axis=0)
        length_js = lacked_so_far_js - before_stretch_js
        tally = cls(
            judged_s=judged_js.sum(axis=0),
            lacked_s=lacked_js.sum(axis=0),
            stretches_s=(lacked_js & (length_js == 1)).sum(axis=0),
        )
        return tally, length_js.max(axis=0)


@dataclass(frozen=True)
class _Lacks(Sums):
    """What each sample lacks of some chromosomes. Common deletions count only in `lacks_chromosome_s`."""

    targets: _Tally
    loci: _Tally
    longest_s: np.ndarray  # the loci in its longest stretch
    emptied_s: np.ndarray  # the chromosomes of which it lacks every locus, however few
    lacks_chromosome_s: np.ndarray

    def __add__(self, other: Self) -> Self:
        return replace(super().__add__(other), longest_s=np.maximum(self.longest_s, other.longest_s))

    @property
    def fails_s(self) -> np.ndarray:
        """Whether each sample lacks more than deletions explain."""
        loci = self.loci
        targets = self.targets
        is_large_share_s = loci.lacked_s - self.longest_s >= MIN_FURTHER_SHARE * loci.judged_s
        many_loci_s = is_large_share_s & (loci.stretches_s > MIN_FURTHER_STRETCHES)
        is_scattered_s = targets.stretches_s >= MANY_STRETCHES
        many_targets_s = is_scattered_s & (targets.lacked_s >= MANY_TARGETS_SHARE * targets.judged_s)
        return self.lacks_chromosome_s | (self.emptied_s > 1) | many_loci_s | many_targets_s


def find_missing_reads(subject: Subject, masks: Masks, ploidies: Ploidies, targets: ScreenedTargets) -> np.ndarray:
    """Tell for each sample whether it lacks too many reads. What its kit lacks, and Y, do not count."""
    region_t = ploidies.region_t
    chosen_t = (targets.status_t == 0) & (region_t >= regions.X) & (region_t != regions.Y)
    chromosomes = np.unique(region_t[chosen_t])
    if not len(chromosomes):
        return np.zeros(len(masks.empty_s), bool)

    pool = subject.pool
    shared_masks = pool.share(masks)
    most_rows = READ_TARGETS // len(chromosomes) if chosen_t.sum() > READ_TARGETS else READ_TARGETS
    tasks = []
    for region in chromosomes:
        rows = np.flatnonzero(chosen_t & (region_t == region))
        rows = rows[:: 1 + len(rows) // (most_rows + 1)]
        task = pool.submit(
            _chromosome_lacks,
            rows,
            region=region,
            locus_t=subject.places.loci(rows),
            lacking_tg=targets.lacking_tg[rows],
            saved_t=None if targets.typical_t is None else targets.typical_t[rows],
            store=subject.store,
            masks=shared_masks,
        )
        tasks.append(task)
    return pool.reduce(tasks).fails_s


def _chromosome_lacks(
    rows: np.ndarray,
    *,
    region: int,
    locus_t: np.ndarray,
    lacking_tg: np.ndarray,
    saved_t: np.ndarray | None,
    store: Counts,
    masks: Masks,
) -> _Lacks:
    """Return what the samples lack at some rows of one chromosome."""
    counts_ts = mask_cells(store.read(rows), np.full(len(rows), region), lacking_tg, masks)
    typical_t, is_plain_t = _typical_depths(relative_depths(counts_ts, masks), masks.good_s, saved_t)
    expected_ts = np.outer(typical_t, np.exp(masks.log_depth_s)).astype(F32) * (counts_ts >= 0)
    counts_ts = counts_ts.clip(0)
    first_j, _ = stretches(changes(locus_t))

    def by_locus(chosen_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = (np.add.reduceat(each_ts * chosen_t[:, None], first_j) for each_ts in (counts_ts, expected_ts))
        return _judge(*sums)

    targets, _ = _Tally.of(*_judge(counts_ts, expected_ts * is_plain_t[:, None]))
    loci, longest_s = _Tally.of(*by_locus(is_plain_t))
    every_locus, _ = _Tally.of(*by_locus(np.ones(len(rows), bool)))
    lacks_all_s = every_locus.lacked_s == every_locus.judged_s
    return _Lacks(
        targets=targets,
        loci=loci,
        longest_s=longest_s,
        emptied_s=(lacks_all_s & (loci.lacked_s > 0)).astype(np.int64),
        lacks_chromosome_s=lacks_all_s & (every_locus.lacked_s >= MIN_CHROMOSOME_LOCI),
    )


def _typical_depths(
    depth_ts: np.ndarray, good_s: np.ndarray, saved_t: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's depth in the samples that have it, and whether it lies outside common deletions."""
    if saved_t is not None:
        return saved_t, saved_t > 0
    typical_t = row_quantile(depth_ts[:, good_s], 1 - COMMON_SHARE)
    return typical_t, row_quantile(depth_ts[:, good_s], COMMON_SHARE) > DROPOUT_SHARE * typical_t


def _judge(reads_js: np.ndarray, expected_js: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tell where enough reads are expected for their lack to mean something, and where they are lacking."""
    judged_js = expected_js >= LEAST_EXPECTED_READS
    return judged_js, judged_js & (reads_js < DROPOUT_SHARE * expected_js)
