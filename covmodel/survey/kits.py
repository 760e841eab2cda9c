"""Finds the targets that some samples' capture kit lacks. Their zeros are no-calls, and not deletions.

A *dropout* is a cell with almost no reads, at a target that is well covered in other samples. Samples that drop out
together at many separate loci are a kit. One locus is a deletion, however many samples lack it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, changes, stretches
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes
from covmodel.core.stats import row_quantile
from covmodel.survey.masks import TargetCounts

# All of these are by judgement.
DROPOUT_SHARE = 0.1  # of the depth of the samples that have the target
WELL_COVERED = 40  # reads in the deepest sample, for zeros to mean something
LEAST_EXPECTED_READS = 20  # in a typical sample, for the same
USEFUL_DEPTH = 10  # a kit with more reads than this has only a bias there, which the factors learn
LOW_QUANTILE = 0.1  # of the samples that have a target, which the dropouts must lie far below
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
    """The well-covered targets, and which samples drop out at each."""

    row_t: np.ndarray
    locus_t: np.ndarray
    n_dropped_t: np.ndarray
    pattern_t: np.ndarray  # a hash of those samples. A list of them would grow with the cohort.

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        locus_t: np.ndarray,
        counts_ts: Array,
        scale_s: np.ndarray,
        summary: TargetCounts,
        chosen_t: np.ndarray,
    ) -> Self:
        """Return the dropouts at a block's chosen targets. `scale_s` is that of the summary."""
        xp = array_module(counts_ts)
        is_covered_t = chosen_t & (summary.highest_t >= WELL_COVERED)
        limit_t = DROPOUT_SHARE * summary.highest_t
        suspects = np.flatnonzero(is_covered_t & (summary.lowest_t < limit_t))
        suspects = suspects[_may_have_gaps(counts_ts, scale_s, suspects, summary)]

        suspect_ts = counts_ts[xp.asarray(suspects)]
        depth_ts = suspect_ts.astype(F32) * xp.asarray(np.where(scale_s > 0, scale_s, F32(np.nan)))
        xp.copyto(depth_ts, F32(np.nan), where=suspect_ts < 0)
        is_dropped_ts = depth_ts < xp.asarray(limit_t[suspects, None])
        # The tail of a strong bias reaches as low as a dropout, but leaves no gap below the other samples.
        dropped_median_t = row_quantile(xp.where(is_dropped_ts, depth_ts, F32(np.nan)))
        others_low_t = row_quantile(xp.where(is_dropped_ts, F32(np.nan), depth_ts), LOW_QUANTILE)
        with_gap = np.flatnonzero(to_host(dropped_median_t < DROPOUT_SHARE * others_low_t))

        n_dropped_t = np.zeros(len(rows), np.int32)
        pattern_t = np.zeros(len(rows), np.uint64)
        if len(with_gap):
            is_dropped_ts = is_dropped_ts[xp.asarray(with_gap)]
            key_s = np.random.default_rng(0).integers(2**64, size=len(scale_s), dtype=np.uint64)
            n_dropped_t[suspects[with_gap]] = to_host(is_dropped_ts.sum(axis=1))
            pattern_t[suspects[with_gap]] = to_host((is_dropped_ts * xp.asarray(key_s)).sum(axis=1))
        return cls(row_t=rows, locus_t=locus_t, n_dropped_t=n_dropped_t, pattern_t=pattern_t)[is_covered_t]


def _may_have_gaps(counts_ts: Array, scale_s: np.ndarray, suspects: np.ndarray, summary: TargetCounts) -> np.ndarray:
    """Tell at which suspects even the lowest depth is a dropout beside the others. That is cheaper than quantiles."""
    xp = array_module(counts_ts)
    # The margin is for rounding.
    bound_2n = np.array([DROPOUT_SHARE * summary.highest_t, 0.999 / DROPOUT_SHARE * summary.lowest_t])[:, suspects]
    number_2n = xp.empty(bound_2n.shape, np.int32)
    _count_deeper(number_2n, counts_ts, xp.asarray(scale_s), xp.asarray(suspects), xp.asarray(bound_2n, F32, "C"))
    n_others_n, n_far_n = to_host(number_2n)
    return n_others_n - n_far_n < LOW_QUANTILE * n_others_n + 2


@Kernel
def _count_deeper(number_2n: Array, counts_ts: Array, scale_s: Array, suspects: Array, bound_2n: Array) -> None:
    """Count the samples at each suspect whose depth reaches each of two bounds."""
    for n in lanes(len(suspects)):
        counts_s = counts_ts[suspects[n]]
        for i in range(2):
            number = np.int32(0)
            for s in range(len(scale_s)):
                number = np.int32(number + (F32(counts_s[s]) * scale_s[s] >= bound_2n[i, n]))
            number_2n[i, n] = number


def find_kits(dropouts: Dropouts, good_s: np.ndarray, read_depths: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Return kits x samples: the groups whose shared dropouts cannot be homozygous deletions.

    `read_depths` takes rows, and returns their relative depths. The kits that lack the most targets come first.
    """
    n_good = int(good_s.sum())

    @lru_cache(maxsize=1)
    def members_at(place: int) -> np.ndarray:
        depth_s = np.where(good_s, read_depths(dropouts.row_t[[place]])[0], F32(np.nan))
        return depth_s < DROPOUT_SHARE * np.nanmax(depth_s)

    def lack_separately(places: np.ndarray, n_stretches: int, least_gap: int) -> bool:
        # The pattern also breaks within one deletion, wherever a target has stray reads or another sample has none.
        gaps = np.flatnonzero(np.diff(places) > least_gap)
        if 1 + len(gaps) < n_stretches:
            return False
        member_s = members_at(places[0])
        middles = (places[gaps] + places[gaps + 1]) // 2
        depth_ts = read_depths(dropouts.row_t[middles[:: 1 + len(gaps) // MAX_READ_TARGETS]])
        separates_t = row_quantile(depth_ts[:, member_s]) > SEPARATING_SHARE * row_quantile(depth_ts[:, good_s], 0.9)
        return bool(1 + round(len(gaps) * separates_t.mean()) >= n_stretches)

    def is_kit(places: np.ndarray) -> bool:
        n_members = int(dropouts.n_dropped_t[places[0]])
        if n_members >= MIN_GROUP and len(np.unique(dropouts.locus_t[places])) >= MIN_SHARED_LOCI:
            others_ts = read_depths(dropouts.row_t[places[:MAX_READ_TARGETS]])[:, good_s & ~members_at(places[0])]
            if _have_one_genotype(others_ts):
                return True
        # Unlinked deletions would not have the same homozygotes.
        log_groups = math.lgamma(n_good + 1) - math.lgamma(n_members + 1) - math.lgamma(n_good - n_members + 1)
        is_no_chance = log_groups >= MIN_LOG_GROUPS
        if is_no_chance and lack_separately(places, MIN_SHARED_LOCI, LOCUS_GAP_TARGETS):
            return True
        is_large_share = len(places) >= MANY_TARGETS_SHARE * len(dropouts.row_t)
        return is_large_share and lack_separately(places, MANY_STRETCHES, 1)

    kits = islice(filter(is_kit, _groups(dropouts)), MAX_KITS)
    return np.array([members_at(places[0]) for places in kits], bool).reshape(-1, len(good_s))


def _groups(dropouts: Dropouts) -> list[np.ndarray]:
    """Return where among the well-covered targets each set of samples drops out, if it does at enough of them."""
    places = np.flatnonzero(dropouts.n_dropped_t)
    places = places[np.argsort(dropouts.pattern_t[places], kind="stable")]
    starts, stops = stretches(changes(dropouts.pattern_t[places]))
    groups = [places[start:stop] for start, stop in zip(starts, stops, strict=True) if stop - start >= MIN_SHARED_LOCI]
    return sorted(groups, key=lambda group: (-len(group), group[0]))


def _have_one_genotype(depth_ts: np.ndarray) -> bool:
    """Tell whether nearly all of some samples have the same depth at these targets."""
    ratio_ts = depth_ts / row_quantile(depth_ts)[:, None]
    low, high = np.quantile(row_quantile(ratio_ts.T), [0.05, 0.95])
    return bool(high < ONE_GENOTYPE_SPREAD * low)


def lacking_targets(depth_ts: Array, member_gs: np.ndarray) -> np.ndarray:
    """Return targets x kits: whether the kit's samples, taken together, have almost no reads there."""
    xp = array_module(depth_ts)
    is_known_ts = ~xp.isnan(depth_ts)
    # One product gives the means of each kit's members, and after those the means of each kit's other samples.
    weight_sg = xp.asarray(np.concatenate([member_gs, ~member_gs]).T, F32)
    total_tg = xp.where(is_known_ts, depth_ts, F32(0)) @ weight_sg
    n_cells_tg = is_known_ts.astype(F32) @ weight_sg
    members_tg, others_tg = np.split(to_host(total_tg / xp.maximum(n_cells_tg, 1)), 2, axis=1)
    return members_tg < np.minimum(DROPOUT_SHARE * others_tg, USEFUL_DEPTH)


def kit_members(depth_ts: np.ndarray, typical_t: np.ndarray) -> np.ndarray:
    """Tell for each sample whether it drops out at nine in ten of these targets, which a known kit lacks."""
    ratio_ts = depth_ts / typical_t[:, None]
    return row_quantile(ratio_ts.T, 0.9) < DROPOUT_SHARE
