"""Joins the pieces of a long event, which the HMM cuts at wide gaps and at targets that say little."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covmodel.calls.interval_sums import IntervalSums
from covmodel.core.arrays import changes
from covmodel.hmm.broad import BroadEvents
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.segments import Segments

MAX_GAP_TARGETS = 100
MAX_GAP_SHARE = 0.5  # of the two pieces' targets
OUTLIER_SHARE = 0.02  # a gap this small is bridged whatever its depth
MAX_EVIDENCE_AGAINST = 6.0  # in nats
LONG_PIECE = 10  # targets


def merge_segments(
    segments: Segments,
    chain_t: np.ndarray,
    start_t: np.ndarray,
    end_t: np.ndarray,
    measure_gaps: Callable[[np.ndarray, np.ndarray, np.ndarray], IntervalSums],
) -> Segments:
    """Neighbouring segments of one sample and copy number become one, if what lies between them does not object.

    `measure_gaps` takes samples, first rows and stop rows.
    """
    segments = segments[np.lexsort((segments.first, segments.sample))]
    left, right = _neighbours(segments, chain_t)
    if not len(left):
        return segments
    gap_first, gap_stop = segments.stop[left], np.maximum(segments.first[right], segments.stop[left])
    gaps, each = measure_gaps(segments.sample[left], gap_first, gap_stop), np.arange(len(left))
    against = gaps.likelihood_nc[each, segments.ploidy[left]] - gaps.likelihood_nc[each, segments.cn[left]]
    gap_bases = start_t[gap_stop] - end_t[gap_first - 1]
    both_pass = np.minimum(segments.quality[left], segments.quality[right]) >= PASS_QUALITY

    # The first and the last piece of what each piece has become. A join lengthens them, and may allow the next.
    head, tail = np.arange(len(segments.cn)), np.arange(len(segments.cn))
    joined = np.zeros(len(left), bool)
    while True:
        first, stop = segments.first[head[left]], segments.stop[tail[right]]
        shorter, longer = np.sort([gap_first - first, stop - gap_stop], axis=0)
        is_close = (2 * gap_bases <= end_t[stop - 1] - start_t[first]) | (longer >= LONG_PIECE)
        is_quiet = (against < MAX_EVIDENCE_AGAINST) & (gap_stop - gap_first <= MAX_GAP_SHARE * (shorter + longer))
        is_supported = both_pass | (shorter - np.minimum(against, 0) >= LONG_PIECE)
        is_outlier = (gaps.targets <= OUTLIER_SHARE * (shorter + longer)) & (shorter > 2 * gaps.targets)
        more = ~joined & is_close & ((is_quiet & is_supported) | (is_outlier & (longer >= LONG_PIECE)))
        if not more.any():
            break
        joined |= more
        for one, other in zip(left[joined], right[joined], strict=True):
            head[other] = head[one]
        for one, other in zip(left[joined][::-1], right[joined][::-1], strict=True):
            tail[one] = tail[other]

    def summed(own: np.ndarray, of_gaps: np.ndarray) -> np.ndarray:
        total = own.copy()
        np.add.at(total, head[right[joined]], own[right[joined]] + of_gaps[joined])
        return total

    merged = replace(
        segments,
        stop=segments.stop[tail],
        end_quality=segments.end_quality[tail],
        quality=summed(segments.quality, np.zeros(len(left))),
        targets=summed(segments.targets, gaps.targets),
        count=summed(segments.count, gaps.count),
        expected=summed(segments.expected, gaps.expected),
        likelihood_nc=summed(segments.likelihood_nc, gaps.likelihood_nc),
    )[head == np.arange(len(head))]
    end = merged.sample.astype(np.int64) * len(chain_t) + merged.stop
    is_inside_another = np.r_[False, end[1:] <= np.maximum.accumulate(end)[:-1]]
    return merged[~is_inside_another | (merged.quality >= PASS_QUALITY)]


def _neighbours(segments: Segments, chain_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of segments that may be one event. A confident call of another copy number parts them, a weak one not."""
    index = np.arange(len(segments.cn))
    last_confident = np.maximum.accumulate(np.where(segments.quality >= PASS_QUALITY, index, 0))
    pieces = index[segments.cn == segments.cn[last_confident]]
    left, right = pieces[:-1], pieces[1:]
    gap = segments.first[right] - segments.stop[left]
    alike = ~changes(segments.sample[pieces], chain_t[segments.first[pieces]], segments.cn[pieces])[1:]
    near = alike & (gap <= MAX_GAP_TARGETS)
    # Most pairs are too far apart even if all their neighbours joined, and need not be measured.
    cluster = np.cumsum(np.r_[True, ~near])[: len(pieces)]
    near &= gap <= MAX_GAP_SHARE * np.bincount(cluster, (segments.stop - segments.first)[pieces])[cluster[1:]]
    return left[near], right[near]


def drop_mosaic_edges(segments: Segments, mosaics: BroadEvents, window: int) -> Segments:
    """A mosaic's ends are known only to a window. The targets on the wrong side of one look like a small event."""
    ratio = segments.count / (segments.expected * segments.ploidy / 2)
    is_edge = np.zeros(len(ratio), bool)
    for sample, first, stop, level in zip(mosaics.sample, mosaics.first, mosaics.stop, mosaics.ratio, strict=True):
        own = np.arange(*np.searchsorted(segments.sample, [sample, sample + 1]))
        is_inside = (segments.first[own] >= first) & (segments.stop[own] <= stop)
        is_alike = np.abs(np.where(is_inside, ratio[own] * level - 1, ratio[own] - level)) < abs(level - 1) / 2
        for end in (first, stop):
            is_edge[own] |= is_alike & (segments.first[own] >= end - window) & (segments.stop[own] <= end + window)
    return segments[~is_edge]
