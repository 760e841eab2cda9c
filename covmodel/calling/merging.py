"""Joins the pieces of a long event, which the HMM cuts at wide gaps and at targets that say little."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covmodel.arrays import changes, runs
from covmodel.calling.power import PASS_QUALITY
from covmodel.calling.segments import Segments

MAX_GAP_TARGETS = 100
MAX_GAP_SHARE = 0.5  # of the two pieces' targets
OUTLIER_SHARE = 0.02  # a gap this small is bridged whatever its depth
MAX_EVIDENCE_AGAINST = 6.0  # in nats
LONG_PIECE = 10  # targets. Shorter pieces must also lie closer together than they are long.

# For samples, first rows and stop rows: log likelihoods by copy number, counts, expected counts and targets.
GapSums = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def merge_segments(
    segments: Segments, chain_t: np.ndarray, start_t: np.ndarray, end_t: np.ndarray, gap_sums: GapSums
) -> Segments:
    """Neighbouring segments of one sample and copy number become one, if what lies between them does not object."""
    segments = segments[np.lexsort((segments.first, segments.sample))]
    # A confident call of another copy number separates its neighbours. A weak one does not.
    strong = np.flatnonzero(segments.quality >= PASS_QUALITY)
    walls = np.zeros(len(segments.cn), np.int64)
    walls[strong] = changes(segments.cn[strong])
    latest = np.maximum.accumulate(np.where(segments.quality >= PASS_QUALITY, np.arange(len(walls)), 0))
    stretch = np.cumsum(walls)
    # Weak pieces join only the copy number of the confident call before them.
    pieces = np.flatnonzero(segments.cn == segments.cn[latest])
    keys = segments.sample[pieces], chain_t[segments.first[pieces]], stretch[pieces]
    near = ~changes(*keys)[1:] & (segments.first[pieces[1:]] - segments.stop[pieces[:-1]] <= MAX_GAP_TARGETS)
    left, right = pieces[:-1][near], pieces[1:][near]
    room = np.bincount(np.cumsum(np.r_[True, ~near]), segments.targets[pieces])[np.cumsum(np.r_[True, ~near])][1:][near]
    may_fit = segments.first[right] - segments.stop[left] <= MAX_GAP_SHARE * room
    left, right = left[may_fit], right[may_fit]
    if not len(left):
        return segments

    gap_first, gap_stop = segments.stop[left], np.maximum(segments.first[right], segments.stop[left])
    likelihood_nc, count, expected, targets = gap_sums(segments.sample[left], gap_first, gap_stop)
    each = np.arange(len(left))
    against = likelihood_nc[each, segments.ploidy[left]] - likelihood_nc[each, segments.cn[left]]
    gap_bases = start_t[segments.first[right]] - end_t[gap_first - 1]

    # Each join makes its piece longer, and so may allow the next.
    joined, opens_chain = np.zeros(len(left), bool), np.r_[True, left[1:] != right[:-1]]
    while True:
        head, tail = np.arange(len(segments.cn)), np.arange(len(segments.cn))
        starts, stops = runs(opens_chain[joined] | (np.diff(each[joined], prepend=-2) > 1))
        head[right[joined][stops - 1]], tail[left[joined][starts]] = left[joined][starts], right[joined][stops - 1]
        first, stop = segments.first[head[left]], segments.stop[tail[right]]
        sizes = np.array([gap_first - first, stop - gap_stop])
        bases = end_t[stop - 1] - start_t[first] - gap_bases
        is_close = (gap_bases <= bases) | (sizes.max(axis=0) >= LONG_PIECE)
        is_quiet = (against < MAX_EVIDENCE_AGAINST) & (gap_stop - gap_first <= MAX_GAP_SHARE * sizes.sum(axis=0))
        is_supported = (segments.quality[left] >= PASS_QUALITY) & (segments.quality[right] >= PASS_QUALITY)
        is_supported |= sizes.min(axis=0) + np.maximum(-against, 0) >= LONG_PIECE
        is_outlier = (targets <= OUTLIER_SHARE * sizes.sum(axis=0)) & (sizes.min(axis=0) > 2 * targets)
        more = ~joined & is_close & ((is_quiet & is_supported) | (is_outlier & (sizes.sum(axis=0) >= LONG_PIECE)))
        if not more.any():
            break
        joined |= more

    owner = np.arange(len(segments.cn))
    owner[right[joined]] = np.repeat(left[joined][starts], stops - starts)

    def summed(own: np.ndarray, of_gaps: np.ndarray | None) -> np.ndarray:
        total = own.copy()
        np.add.at(total, owner[right[joined]], own[right[joined]] + (0 if of_gaps is None else of_gaps[joined]))
        return total

    merged = replace(
        segments,
        stop=segments.stop[tail],
        end_quality=segments.end_quality[tail],
        quality=summed(segments.quality, None),
        targets=summed(segments.targets, targets),
        count=summed(segments.count, count),
        expected=summed(segments.expected, expected),
        likelihood_nc=summed(segments.likelihood_nc, likelihood_nc),
    )[owner == np.arange(len(owner))]
    # Weak calls of other copy numbers that now lie inside a joined one.
    reach = np.maximum.accumulate(merged.sample.astype(np.int64) * len(chain_t) + merged.stop)
    is_inside = np.r_[False, merged.sample[1:].astype(np.int64) * len(chain_t) + merged.stop[1:] <= reach[:-1]]
    return merged[~is_inside | (merged.quality >= PASS_QUALITY)]
