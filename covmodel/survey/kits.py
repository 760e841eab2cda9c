"""Finds the targets that some samples' capture kit lacks. Their zeros are no-calls, and not deletions.

A *dropout* is a cell with almost no reads, at a target that is well covered in other samples. Samples that drop out
together at many separate loci are a kit. One locus is a deletion, however many samples lack it.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.kernels import bits_of, compiled, float_of
from covmodel.core.stats import row_quantile

# All of these are by judgement.
DROPOUT_SHARE = 0.1  # of the depth of the samples that have the target
WELL_COVERED = 40  # reads in the deepest sample, for zeros to mean something
LEAST_EXPECTED_READS = 20  # in a typical sample, for the same
USEFUL_DEPTH = 10  # a kit with more reads than this has only a bias there, which the factors learn
MAX_KITS = 32

# A group is a kit if it lacks a few separate loci, and there are too many groups of its size for that to be chance.
LOCUS_GAP_TARGETS = 10  # well-covered ones between two loci
MIN_SHARED_LOCI = 3
MIN_LOG_GROUPS = 12
# So is a group, even of one sample, that lacks this many stretches and this share of the well-covered targets.
MANY_STRETCHES = 20
MANY_TARGETS_SHARE = 0.02
# So is a group this large that lacks a few loci side by side, unless the others include a deletion's heterozygotes.
MIN_GROUP = 10
ONE_GENOTYPE_SPREAD = 1.65  # depths within this ratio have no room for both one and two copies
# Two stretches are separate if the group has this share of the usual depth between them.
SEPARATING_SHARE = 0.25
MAX_READ_TARGETS = 64  # to judge one group


@dataclass(frozen=True)
class Dropouts(Columns):
    """The well-covered targets, and the samples that drop out at each."""

    row_t: np.ndarray
    locus_t: np.ndarray
    pattern_t: np.ndarray  # bytes with one bit for each sample, or None where no sample drops out

    @classmethod
    def of(cls, rows: np.ndarray, locus_t: np.ndarray, counts_ts: np.ndarray, scale_s: np.ndarray) -> Self:
        """Return the dropouts of one block. `scale_s` is one over the depth, or 0 for a sample to leave out."""
        highest_t, lowest_t = _depth_ranges(counts_ts, scale_s)
        is_covered_t = highest_t >= WELL_COVERED
        suspects = np.flatnonzero(is_covered_t & (lowest_t < DROPOUT_SHARE * highest_t))

        suspect_ts = counts_ts[suspects]
        is_known_ts = (suspect_ts >= 0) & (scale_s > 0)
        depth_ts = np.where(is_known_ts, suspect_ts.astype(F32) * scale_s, F32(np.nan))
        is_dropped_ts = depth_ts < DROPOUT_SHARE * highest_t[suspects, None]
        # The tail of a strong bias reaches as low as a dropout, but leaves no gap below the other samples.
        dropped_median_t = row_quantile(np.where(is_dropped_ts, depth_ts, np.nan))
        others_low_t = row_quantile(np.where(is_dropped_ts, np.nan, depth_ts), 0.1)
        has_gap_t = dropped_median_t < DROPOUT_SHARE * others_low_t

        patterns = [bits.tobytes() for bits in np.packbits(is_dropped_ts[has_gap_t], axis=1)]
        pattern_t = np.full(len(rows), None)
        pattern_t[suspects[has_gap_t]] = np.array(patterns, object)
        return cls(row_t=rows, locus_t=locus_t, pattern_t=pattern_t)[is_covered_t]


@compiled
def _depth_ranges(counts_ts: np.ndarray, scale_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's highest and lowest scaled count."""
    highest_t = np.empty(len(counts_ts), F32)
    lowest_t = np.empty(len(counts_ts), F32)
    # The bits of floats without a sign sort as the floats do, and the extremes of integers vectorize.
    huge = bits_of(F32(1e30))
    for t in range(len(counts_ts)):
        counts_s = counts_ts[t]
        highest = np.int32(0)
        lowest = huge
        for s in range(len(counts_s)):
            depth = bits_of(F32(counts_s[s]) * scale_s[s])
            is_known = (counts_s[s] >= 0) & (scale_s[s] > 0)
            highest = max(highest, depth)
            lowest = min(lowest, depth if is_known else huge)
        highest_t[t] = float_of(highest)
        lowest_t[t] = float_of(lowest)
    return highest_t, lowest_t


def find_kits(dropouts: Dropouts, good_s: np.ndarray, read_depths: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return kits x samples: the groups whose shared dropouts cannot be homozygous deletions.

    `read_depths` takes rows, and returns their relative depths. The kits that lack the most targets come first.
    """
    n_good = int(good_s.sum())

    def lack_separately(member_s: np.ndarray, places: np.ndarray, n_stretches: int, least_gap: int) -> bool:
        # The pattern also breaks within one deletion, wherever a target has stray reads or another sample has none.
        gaps = np.flatnonzero(np.diff(places) > least_gap)
        if 1 + len(gaps) < n_stretches:
            return False
        middles = (places[gaps] + places[gaps + 1]) // 2
        depth_ts = read_depths(dropouts.row_t[middles[:: 1 + len(gaps) // MAX_READ_TARGETS]])
        separates_t = row_quantile(depth_ts[:, member_s]) > SEPARATING_SHARE * row_quantile(depth_ts[:, good_s], 0.9)
        return bool(1 + round(len(gaps) * separates_t.mean()) >= n_stretches)

    def is_kit(member_s: np.ndarray, places: np.ndarray) -> bool:
        n_members = int(member_s.sum())
        if len(places) < MIN_SHARED_LOCI:
            return False
        if n_members >= MIN_GROUP and len(np.unique(dropouts.locus_t[places])) >= MIN_SHARED_LOCI:
            others_ts = read_depths(dropouts.row_t[places[:MAX_READ_TARGETS]])[:, good_s & ~member_s]
            if _have_one_genotype(others_ts):
                return True
        # Unlinked deletions would not have the same homozygotes.
        is_no_chance = math.log(math.comb(n_good, n_members)) >= MIN_LOG_GROUPS
        if is_no_chance and lack_separately(member_s, places, MIN_SHARED_LOCI, LOCUS_GAP_TARGETS):
            return True
        is_large_share = len(places) >= MANY_TARGETS_SHARE * len(dropouts.row_t)
        return is_large_share and lack_separately(member_s, places, MANY_STRETCHES, 1)

    kits = [member_s for member_s, places in _groups(dropouts, len(good_s)) if is_kit(member_s, np.array(places))]
    return np.array(kits[:MAX_KITS], bool).reshape(-1, len(good_s))


def _groups(dropouts: Dropouts, n_samples: int) -> list[tuple[np.ndarray, list[int]]]:
    """Return each set of samples that drop out together, and where among the well-covered targets they do."""
    places_by_pattern = defaultdict(list)
    for place in np.flatnonzero(dropouts.pattern_t.astype(bool)):
        places_by_pattern[dropouts.pattern_t[place]].append(int(place))
    groups = []
    for pattern, places in places_by_pattern.items():
        member_s = np.unpackbits(np.frombuffer(pattern, np.uint8), count=n_samples).astype(bool)
        groups.append((member_s, places))
    return sorted(groups, key=lambda group: -len(group[1]))


def _have_one_genotype(depth_ts: np.ndarray) -> bool:
    """Tell whether nearly all of some samples have the same depth at these targets."""
    ratio_ts = depth_ts / row_quantile(depth_ts)[:, None]
    low, high = np.quantile(row_quantile(ratio_ts.T), [0.05, 0.95])
    return bool(high < ONE_GENOTYPE_SPREAD * low)


def lacking_targets(depth_ts: np.ndarray, member_gs: np.ndarray) -> np.ndarray:
    """Return targets x kits: whether the kit's samples, taken together, have almost no reads there."""
    is_known_ts = ~np.isnan(depth_ts)
    # One product gives the means of each kit's members, and after those the means of each kit's other samples.
    weight_sg = np.concatenate([member_gs, ~member_gs]).T.astype(depth_ts.dtype)
    total_tg = np.where(is_known_ts, depth_ts, 0) @ weight_sg
    n_cells_tg = is_known_ts @ weight_sg
    members_tg, others_tg = np.split(total_tg / n_cells_tg.clip(1), 2, axis=1)
    return members_tg < np.minimum(DROPOUT_SHARE * others_tg, USEFUL_DEPTH)


def kit_members(depth_ts: np.ndarray, typical_t: np.ndarray) -> np.ndarray:
    """Tell for each sample whether it drops out at nine in ten of these targets, which a known kit lacks."""
    ratio_ts = depth_ts / typical_t[:, None]
    return row_quantile(ratio_ts.T, 0.9) < DROPOUT_SHARE
