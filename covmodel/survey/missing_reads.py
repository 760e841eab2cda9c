"""Finds the samples that lack reads where no living person lacks the DNA, as after a file was cut short.

One stretch without reads within a chromosome is a deletion, however long. A whole chromosome is not, and neither are
many separate loci.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Sums, changes, stretches
from covmodel.core.device import array_module, to_device, to_host
from covmodel.core.kernels import Kernel, lanes
from covmodel.core.stats import row_quantile
from covmodel.genome import regions
from covmodel.survey.kits import DROPOUT_SHARE, LEAST_EXPECTED_READS, MANY_STRETCHES, MANY_TARGETS_SHARE
from covmodel.survey.masks import Masks, mask_cells, relative_depths
from covmodel.survey.reader import Reader
from covmodel.survey.reference import Ploidies, ScreenedTargets
from covmodel.survey.subject import Subject

# All of these are by judgement.
READ_TARGETS = 2400  # over all chromosomes; enough to see a share of 2%
MIN_LIKELY_SHARE = 0.8  # of those, that the rows which were chosen before their status was known must give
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


class _Counter:
    """Tallies what the samples lack of one chromosome, from its rows in order. Its arrays are on the device."""

    def __init__(self, log_depth_s: np.ndarray, device: str) -> None:
        self._depth_s = to_device(np.exp(log_depth_s).astype(F32), device)
        self._xp = array_module(self._depth_s)
        self._open_2s = self._xp.zeros((2, len(log_depth_s)), F32)
        self._tally_5s = self._xp.zeros((5, len(log_depth_s)), np.int32)

    def add(self, counts_ts: Array, typical_t: Array, chosen_t: Array, closes_t: np.ndarray) -> None:
        """Take the next rows. The chosen ones are summed, and their sum is judged at each row that `closes_t`."""
        closes_t = self._xp.asarray(closes_t)
        _add_rows(self._tally_5s, self._open_2s, counts_ts, self._depth_s, typical_t, chosen_t, closes_t)

    def result(self) -> tuple[_Tally, np.ndarray]:
        """Return the tally, and the length of each sample's longest stretch."""
        judged_s, lacked_s, stretches_s, longest_s, _ = to_host(self._tally_5s)
        return _Tally(judged_s=judged_s, lacked_s=lacked_s, stretches_s=stretches_s), longest_s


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
    pool = subject.pool
    region_t = ploidies.region_t
    is_usable_t = targets.status_t == 0
    has_many_rows = is_usable_t.sum() > READ_TARGETS
    likely_by_region = _spread_rows(region_t, np.ones_like(is_usable_t))
    shared_masks = pool.share(masks)
    tasks = []
    for region, rows in _spread_rows(region_t, is_usable_t).items():
        # The reader may have kept the likely rows. They will do if enough are usable, and not all rows are read anyway.
        likely = likely_by_region[region][is_usable_t[likely_by_region[region]]]
        if has_many_rows and len(likely) >= MIN_LIKELY_SHARE * len(rows):
            rows = likely
        task = pool.submit(
            _chromosome_lacks,
            targets.reader,
            rows,
            region=region,
            locus_t=subject.places.loci(rows),
            lacking_tg=targets.lacking_tg[rows],
            saved_t=None if targets.typical_t is None else targets.typical_t[rows],
            masks=shared_masks,
        )
        tasks.append(task)
    return pool.reduce(tasks).fails_s if tasks else np.zeros(len(masks.empty_s), bool)


def likely_rows(region_t: np.ndarray) -> np.ndarray:
    """Tell which rows `find_missing_reads` will read, if most targets turn out to be usable."""
    is_likely_t = np.zeros(len(region_t), bool)
    for rows in _spread_rows(region_t, ~is_likely_t).values():
        is_likely_t[rows] = True
    return is_likely_t


def _spread_rows(region_t: np.ndarray, is_usable_t: np.ndarray) -> dict[int, np.ndarray]:
    """Return evenly spaced usable rows of each chromosome, by its region."""
    usable = np.flatnonzero(is_usable_t & (region_t >= regions.X) & (region_t != regions.Y))
    usable = usable[np.argsort(region_t[usable], kind="stable")]
    starts, stops = stretches(changes(region_t[usable]))
    most_rows = READ_TARGETS // len(starts) if len(usable) > READ_TARGETS else READ_TARGETS
    return {
        int(region_t[usable[start]]): usable[start : stop : 1 + (stop - start) // (most_rows + 1)]
        for start, stop in zip(starts, stops, strict=True)
    }


def _chromosome_lacks(
    reader: Reader,
    rows: np.ndarray,
    *,
    region: int,
    locus_t: np.ndarray,
    lacking_tg: np.ndarray,
    saved_t: np.ndarray | None,
    masks: Masks,
) -> _Lacks:
    """Return what the samples lack at some rows of one chromosome."""
    by_target, by_locus, by_every_locus = (_Counter(masks.log_depth_s, reader.device) for _ in range(3))
    ends_locus_t = np.r_[changes(locus_t)[1:], True]
    for piece, counts_ts in reader.pieces(rows):
        xp = array_module(counts_ts)
        every_t = np.ones(len(counts_ts), bool)
        mask_cells(counts_ts, np.full(len(counts_ts), region), lacking_tg[piece], masks)
        typical_t, is_plain_t = _typical_depths(counts_ts, masks, None if saved_t is None else saved_t[piece])
        by_target.add(counts_ts, typical_t, is_plain_t, every_t)
        by_locus.add(counts_ts, typical_t, is_plain_t, ends_locus_t[piece])
        by_every_locus.add(counts_ts, typical_t, xp.asarray(every_t), ends_locus_t[piece])
    targets, _ = by_target.result()
    loci, longest_s = by_locus.result()
    every_locus, _ = by_every_locus.result()
    lacks_all_s = every_locus.lacked_s == every_locus.judged_s
    return _Lacks(
        targets=targets,
        loci=loci,
        longest_s=longest_s,
        emptied_s=(lacks_all_s & (loci.lacked_s > 0)).astype(np.int64),
        lacks_chromosome_s=lacks_all_s & (every_locus.lacked_s >= MIN_CHROMOSOME_LOCI),
    )


def _typical_depths(counts_ts: Array, masks: Masks, saved_t: np.ndarray | None) -> tuple[Array, Array]:
    """Return each target's depth in the samples that have it, and whether it lies outside common deletions."""
    xp = array_module(counts_ts)
    if saved_t is not None:
        return xp.asarray(saved_t, F32), xp.asarray(saved_t > 0)
    depth_ts = relative_depths(counts_ts, replace(masks, empty_s=~masks.good_s))
    typical_t = row_quantile(depth_ts, 1 - COMMON_SHARE)
    return typical_t, row_quantile(depth_ts, COMMON_SHARE) > DROPOUT_SHARE * typical_t


@Kernel
def _add_rows(
    tally_5s: Array,
    open_2s: Array,
    counts_ts: Array,
    depth_s: Array,
    typical_t: Array,
    chosen_t: Array,
    closes_t: Array,
) -> None:
    """Add to the tallies, for `_Counter.add`.

    `open_2s` has the reads since the last row that closed, and those expected. `tally_5s` has the sums judged and
    lacked, the stretches of lacked ones, the length of the longest, and that of the one that is going on.
    """
    for t in range(len(counts_ts)):
        if chosen_t[t]:
            for s in lanes(len(depth_s)):
                open_2s[0, s] += max(F32(counts_ts[t, s]), F32(0))
                open_2s[1, s] += typical_t[t] * depth_s[s] * F32(counts_ts[t, s] >= 0)
        if closes_t[t]:
            for s in lanes(len(depth_s)):
                # Only reads end a stretch: what cannot be judged is passed over.
                if open_2s[1, s] >= LEAST_EXPECTED_READS:
                    tally_5s[0, s] += 1
                    if open_2s[0, s] < DROPOUT_SHARE * open_2s[1, s]:
                        tally_5s[1, s] += 1
                        tally_5s[2, s] += tally_5s[4, s] == 0
                        tally_5s[4, s] += 1
                        tally_5s[3, s] = max(tally_5s[3, s], tally_5s[4, s])
                    else:
                        tally_5s[4, s] = 0
                open_2s[0, s] = 0
                open_2s[1, s] = 0
