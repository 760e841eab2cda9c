"""Targets that some samples' capture kit lacks. Their zeros are no-calls, not deletions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.kernels import bits_of, compiled, float_of
from covmodel.core.stats import row_quantile

DROPOUT = 0.1  # of the depth of the samples that have the target
MIN_DEPTH = 40  # for zeros to mean something
USEFUL_DEPTH = 10  # a group with more reads than this has a bias, which the factors learn
MAX_KITS = 32
LOCUS_GAP = 10  # well-covered targets between two loci
MIN_LOCI, MIN_SURPRISE = 3, 12  # the second is the log of the number of groups of that size
MANY_LOCI, MANY_TARGETS = 20, 0.02
MIN_GROUP, MIN_GROUP_SHARE = 10, 0.2
MIN_MISSING_GENOTYPES, LONG_LOCUS = 6, 20  # a locus with that many targets needs a third as many
ONE_LEVEL = 1.65  # a spread of depths that has no room for both one and two copies
PROFILE_TARGETS = 64


@compiled
def _depth_ranges(counts_ts: np.ndarray, scale_s: np.ndarray, top_t: np.ndarray, bottom_t: np.ndarray) -> None:
    for t in range(len(counts_ts)):
        row_s, top, bottom = counts_ts[t], np.int32(0), bits_of(F32(1e30))
        for s in range(len(row_s)):
            # The bits of floats without a sign sort as the floats do, and integer extremes vectorize.
            depth = bits_of(F32(row_s[s]) * scale_s[s])
            known = (row_s[s] >= 0) & (scale_s[s] > 0)
            top, bottom = max(top, depth), min(bottom, depth if known else bits_of(F32(1e30)))
        top_t[t], bottom_t[t] = float_of(top), float_of(bottom)


@dataclass(frozen=True)
class Dropouts(Columns):
    """For each well-covered target, which samples have almost no reads."""

    row_t: np.ndarray
    pattern_t: np.ndarray  # bytes of packed bits, or None for no sample

    @classmethod
    def of(cls, rows: np.ndarray, counts_ts: np.ndarray, scale_s: np.ndarray) -> Self:
        """`scale_s` is one over the read depth, or 0 for a sample that says nothing."""
        top_t, bottom_t = np.empty((2, len(rows)), F32)
        _depth_ranges(counts_ts, scale_s, top_t, bottom_t)
        some = np.flatnonzero((bottom_t < DROPOUT * top_t) & (top_t >= MIN_DEPTH))
        depth_ts = np.where((counts_ts[some] >= 0) & (scale_s > 0), counts_ts[some].astype(F32) * scale_s, F32(np.nan))
        dropped_ts = depth_ts < DROPOUT * top_t[some, None]
        low_t = row_quantile(np.where(dropped_ts, np.nan, depth_ts), 0.1)
        # The tail of a strong bias reaches as low, but leaves no gap.
        gap_t = row_quantile(np.where(dropped_ts, depth_ts, np.nan)) < DROPOUT * low_t
        pattern_t = np.full(len(rows), None)
        pattern_t[some[gap_t]] = np.array([bits.tobytes() for bits in np.packbits(dropped_ts[gap_t], axis=1)], object)
        return cls(rows, pattern_t)[top_t >= MIN_DEPTH]


def find_kits(dropouts: Dropouts, judged_s: np.ndarray, depths_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Groups x samples: the groups whose shared zeros cannot be homozygous deletions."""
    places: dict[bytes, list[int]] = {}
    for place in np.flatnonzero(dropouts.pattern_t.astype(bool)):
        places.setdefault(dropouts.pattern_t[place], []).append(int(place))
    groups, n_judged = [], int(judged_s.sum())
    for pattern, found in sorted(places.items(), key=lambda item: -len(item[1])):
        member_s = np.unpackbits(np.frombuffer(pattern, np.uint8), count=len(judged_s)).astype(bool)
        size, steps = int(member_s.sum()), np.diff(found, prepend=-2 * LOCUS_GAP)
        # Unlinked deletions do not have the same homozygotes, and no person has very many.
        is_kit = (steps > LOCUS_GAP).sum() >= MIN_LOCI and math.log(math.comb(n_judged, size)) >= MIN_SURPRISE
        is_kit |= (steps > 1).sum() >= MANY_LOCI and len(found) >= MANY_TARGETS * len(dropouts.row_t)
        if not is_kit and size >= max(MIN_GROUP, MIN_GROUP_SHARE * n_judged):
            rows = dropouts.row_t[found][:PROFILE_TARGETS]
            is_kit = _lacks_carriers(depths_of(rows)[:, judged_s & ~member_s], size)
        if is_kit:
            groups.append(member_s)
    return np.array(groups[:MAX_KITS], bool).reshape(-1, len(judged_s))


def _lacks_carriers(rest_ts: np.ndarray, n_zeros: int) -> bool:
    """A deletion with that many homozygotes would leave the other samples at both one and two copies."""
    n_targets, n_rest = rest_ts.shape
    frequency = math.sqrt(n_zeros / (n_zeros + n_rest))
    two_copies = (1 - frequency) / (1 + frequency)
    rarer = min(two_copies, 1 - two_copies)
    if rarer * n_rest < MIN_MISSING_GENOTYPES / (3 if n_targets >= LONG_LOCUS else 1):
        return False
    level_s = row_quantile((rest_ts / row_quantile(rest_ts)[:, None]).T)
    low, high = np.quantile(level_s, [rarer / 3, 1 - rarer / 3])
    return bool(high < ONE_LEVEL * low)


def lacking_targets(depth_ts: np.ndarray, member_gs: np.ndarray) -> np.ndarray:
    """Targets x groups: where the group as a whole has almost no reads."""
    known_ts, weight_sg = ~np.isnan(depth_ts), np.concatenate([member_gs, ~member_gs]).T.astype(depth_ts.dtype)
    own_tg, others_tg = np.split(
        np.where(known_ts, depth_ts, 0) @ weight_sg / (known_ts @ weight_sg).clip(1), 2, axis=1
    )
    return own_tg < np.minimum(DROPOUT * others_tg, USEFUL_DEPTH)
