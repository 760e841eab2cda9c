"""Targets that some samples' capture kit lacks. Their zeros are no-calls, not deletions."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.arrays import Columns
from covmodel.stats import row_quantile

DROPOUT = 0.1  # of the depth of the samples that have the target
MIN_DEPTH = 40  # for zeros to mean something
USEFUL_DEPTH = 10  # a group with more reads than this has a bias, which the factors learn
ONE_LEVEL = 1.6  # a spread of depths that has no room for both one and two copies
MAX_KITS = 32
LOCUS_GAP = 10  # well-covered targets between two loci
MIN_LOCI = 3
MIN_SURPRISE = 12  # log of the number of groups of that size
MANY_LOCI, MANY_TARGETS = 10, 0.02
MIN_GROUP, MIN_GROUP_SHARE = 10, 0.2
MIN_MISSING_GENOTYPES = 6


@dataclass(frozen=True)
class Dropouts(Columns):
    """For each well-covered target, which samples have almost no reads."""

    pattern_t: np.ndarray  # bytes of packed bits, or None for no sample
    one_level_t: np.ndarray  # whether the other samples all have the same copy number

    @classmethod
    def of(cls, depth_ts: np.ndarray) -> Self:
        """`depth_ts` is counts over read depth, NaN where it says nothing."""
        top_t = np.fmax.reduce(depth_ts, axis=1, initial=0)
        depth_ts, top_t = depth_ts[top_t >= MIN_DEPTH], top_t[top_t >= MIN_DEPTH]
        dropped_ts = depth_ts < DROPOUT * top_t[:, None]
        some = np.flatnonzero(dropped_ts.any(axis=1))
        rest_ts = np.where(dropped_ts[some], np.nan, depth_ts[some])
        low_t, high_t = row_quantile(rest_ts, 0.1), row_quantile(rest_ts, 0.9)
        # The tail of a strong bias reaches as low, but leaves no gap.
        apart_t = row_quantile(np.where(dropped_ts[some], depth_ts[some], np.nan)) < DROPOUT * low_t
        pattern_t, one_level_t = np.full(len(depth_ts), None), np.zeros(len(depth_ts), bool)
        pattern_t[some[apart_t]] = [bits.tobytes() for bits in np.packbits(dropped_ts[some[apart_t]], axis=1)]
        one_level_t[some] = high_t < ONE_LEVEL * low_t
        return cls(pattern_t, one_level_t)


def find_kits(dropouts: Dropouts, n_samples: int, n_judged: int) -> np.ndarray:
    """Groups x samples: those whose shared zeros cannot be homozygous deletions. `n_judged` samples took part."""
    places: dict[bytes, list[int]] = {}
    for place in np.flatnonzero(dropouts.pattern_t.astype(bool)):
        places.setdefault(dropouts.pattern_t[place], []).append(int(place))
    groups = []
    for pattern, found in sorted(places.items(), key=lambda item: -len(item[1])):
        member_s = np.unpackbits(np.frombuffer(pattern, np.uint8), count=n_samples).astype(bool)
        size, n_loci = int(member_s.sum()), 1 + int((np.diff(found) > LOCUS_GAP).sum())
        recurs = n_loci >= MIN_LOCI and math.log(math.comb(n_judged, size)) >= MIN_SURPRISE
        widespread = n_loci >= MANY_LOCI and len(found) >= MANY_TARGETS * len(dropouts.pattern_t)
        scattered = (np.diff(found) > 1).sum() >= max(2 * MANY_LOCI, MANY_TARGETS * len(dropouts.pattern_t))
        if recurs or widespread or scattered or _lacks_carriers(size, n_judged, dropouts.one_level_t[found]):
            groups.append(member_s)
    return np.array(groups[:MAX_KITS], bool).reshape(-1, n_samples)


def _lacks_carriers(size: int, n_judged: int, one_level_t: np.ndarray) -> bool:
    """A deletion with that many homozygotes would leave the other samples at both one and two copies."""
    frequency = math.sqrt(size / n_judged)
    two_copies = (1 - frequency) / (1 + frequency)
    rarer = min(two_copies, 1 - two_copies)
    is_common = size >= max(MIN_GROUP, MIN_GROUP_SHARE * n_judged)
    return (
        is_common and rarer > 0.15 and rarer * (n_judged - size) >= MIN_MISSING_GENOTYPES and one_level_t.mean() > 0.5
    )


def lacking_cells(depth_ts: np.ndarray, member_gs: np.ndarray) -> np.ndarray:
    """The cells of each group, at the targets where the group as a whole has almost no reads."""
    lacking_ts = np.zeros(depth_ts.shape, bool)
    if len(member_gs):
        known_ts, filled_ts = ~np.isnan(depth_ts), np.nan_to_num(depth_ts)
        for member_s in member_gs:
            others_t = filled_ts[:, ~member_s].sum(axis=1) / np.maximum(known_ts[:, ~member_s].sum(axis=1), 1)
            lacks_t = row_quantile(depth_ts[:, member_s], 0.75) < np.minimum(DROPOUT * others_t, USEFUL_DEPTH)
            lacking_ts[np.ix_(lacks_t, member_s)] = True
    return lacking_ts
