"""Joins the pieces of a long event, which the HMM cuts at wide gaps and at targets that say little.

A *piece* is a segment as the HMM found it. Two pieces that may be one event are a *pair*, and the targets between them
are its *gap*.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from covmodel.calls.interval_sums import IntervalSums
from covmodel.core.arrays import changes
from covmodel.hmm.broad import BroadEvents
from covmodel.hmm.power import PASS_QUALITY
from covmodel.hmm.segments import Segments

# All of these are by judgement.
MAX_GAP_TARGETS = 100  # bounds the evidence that is read for each pair
MAX_GAP_SHARE = 0.5  # of the targets on both sides, so that most of a joined event was called
OUTLIER_GAP_SHARE = 0.02  # a gap this small is bridged whatever its depth, since a long event has some bad targets
MAX_EVIDENCE_AGAINST = 6.0  # nats: a gap objects if it is some 400 times as likely to be normal
LONG_PIECE = 10  # targets; noise seldom makes a piece this long

# Takes samples, first rows and stop rows, and returns each sample's sums over its rows.
GapMeasure: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], IntervalSums]


@dataclass(frozen=True)
class _Pairs:
    """Neighbouring pieces of one sample and copy number, and the gap between them."""

    left: np.ndarray  # an index into the pieces
    right: np.ndarray
    gap_first: np.ndarray
    gap_stop: np.ndarray
    gap_sums: IntervalSums
    evidence_against: np.ndarray  # the log likelihood ratio of the gap being normal, and not part of the event
    both_pass: np.ndarray


@dataclass(frozen=True)
class _Joins:
    """Which pairs are joined, and for each piece the first and the last piece of the event that it is part of."""

    is_joined: np.ndarray
    head: np.ndarray
    tail: np.ndarray


def merge_segments(
    segments: Segments, chain_t: np.ndarray, start_t: np.ndarray, end_t: np.ndarray, measure_gaps: GapMeasure
) -> Segments:
    """Join neighbouring segments of one sample and copy number, unless the targets between them look normal.

    Targets can lie in one event only if they have the same number in `chain_t`. The result is sorted by sample, and
    then by first row.
    """
    pieces = segments[np.lexsort((segments.first, segments.sample))]
    left, right = _find_neighbours(pieces, chain_t)
    if not len(left):
        return pieces
    pairs = _measure_pairs(pieces, left, right, measure_gaps)

    # A join lengthens an event, which may allow another join.
    joins = _follow_joins(pieces, pairs, np.zeros(len(left), bool))
    while True:
        is_new = _may_join(pieces, pairs, joins, start_t, end_t) & ~joins.is_joined
        if not is_new.any():
            break
        joins = _follow_joins(pieces, pairs, joins.is_joined | is_new)
    return _drop_weak_inside_others(_combine(pieces, pairs, joins), len(chain_t))


def _find_neighbours(pieces: Segments, chain_t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the left and the right piece of each pair that may be one event.

    A confident piece of another copy number parts two pieces. A weak one is passed over.
    """
    index = np.arange(len(pieces.cn))
    last_confident = np.maximum.accumulate(np.where(pieces.quality >= PASS_QUALITY, index, 0))
    kept = index[pieces.cn == pieces.cn[last_confident]]
    left = kept[:-1]
    right = kept[1:]
    gap = pieces.first[right] - pieces.stop[left]
    is_alike = ~changes(pieces.sample[kept], chain_t[pieces.first[kept]], pieces.cn[kept])[1:]
    is_near = is_alike & (gap <= MAX_GAP_TARGETS)

    # Most pairs are too far apart even if all their neighbours joined, and need not be measured.
    group = np.cumsum(np.r_[True, ~is_near])[: len(kept)]
    group_length = np.bincount(group, (pieces.stop - pieces.first)[kept])
    is_near &= gap <= MAX_GAP_SHARE * group_length[group[1:]]
    return left[is_near], right[is_near]


def _measure_pairs(pieces: Segments, left: np.ndarray, right: np.ndarray, measure_gaps: GapMeasure) -> _Pairs:
    """Return the pairs with the evidence in their gaps."""
    gap_first = pieces.stop[left]
    gap_stop = np.maximum(pieces.first[right], gap_first)
    sums = measure_gaps(pieces.sample[left], gap_first, gap_stop)
    each = np.arange(len(left))
    return _Pairs(
        left=left,
        right=right,
        gap_first=gap_first,
        gap_stop=gap_stop,
        gap_sums=sums,
        evidence_against=sums.likelihood_nc[each, pieces.ploidy[left]] - sums.likelihood_nc[each, pieces.cn[left]],
        both_pass=np.minimum(pieces.quality[left], pieces.quality[right]) >= PASS_QUALITY,
    )


def _follow_joins(pieces: Segments, pairs: _Pairs, is_joined: np.ndarray) -> _Joins:
    """Return the events that the joined pairs make of the pieces."""
    joined = list(zip(pairs.left[is_joined], pairs.right[is_joined], strict=True))
    head = np.arange(len(pieces.cn))
    for left, right in joined:
        head[right] = head[left]
    tail = np.arange(len(pieces.cn))
    for left, right in reversed(joined):
        tail[left] = tail[right]
    return _Joins(is_joined=is_joined, head=head, tail=tail)


def _may_join(pieces: Segments, pairs: _Pairs, joins: _Joins, start_t: np.ndarray, end_t: np.ndarray) -> np.ndarray:
    """Tell for each pair whether the events on the two sides of its gap are one."""
    first = pieces.first[joins.head[pairs.left]]
    stop = pieces.stop[joins.tail[pairs.right]]
    shorter = np.minimum(pairs.gap_first - first, stop - pairs.gap_stop)
    longer = np.maximum(pairs.gap_first - first, stop - pairs.gap_stop)
    both = shorter + longer
    has_long_side = longer >= LONG_PIECE

    # Two small events that lie far apart in the genome are two, even if no target is between them.
    gap_bases = start_t[pairs.gap_stop] - end_t[pairs.gap_first - 1]
    event_bases = end_t[stop - 1] - start_t[first]
    is_close = has_long_side | (2 * gap_bases <= event_bases)

    is_short_gap = pairs.gap_stop - pairs.gap_first <= MAX_GAP_SHARE * both
    is_quiet_gap = is_short_gap & (pairs.evidence_against < MAX_EVIDENCE_AGAINST)
    # A weak piece joins only if it is long. Each nat of the gap's evidence for the event counts as one more target.
    is_supported = pairs.both_pass | (shorter - np.minimum(pairs.evidence_against, 0) >= LONG_PIECE)

    gap_targets = pairs.gap_sums.targets
    is_outlier_gap = has_long_side & (gap_targets <= OUTLIER_GAP_SHARE * both) & (shorter > 2 * gap_targets)
    return is_close & ((is_quiet_gap & is_supported) | is_outlier_gap)


def _combine(pieces: Segments, pairs: _Pairs, joins: _Joins) -> Segments:
    """Return one segment for each event, with the sums of its pieces and gaps. The pieces' qualities add."""
    right = pairs.right[joins.is_joined]

    def summed(of_pieces: np.ndarray, of_gaps: np.ndarray) -> np.ndarray:
        total = of_pieces.copy()
        np.add.at(total, joins.head[right], of_pieces[right] + of_gaps[joins.is_joined])
        return total

    combined = replace(
        pieces,
        stop=pieces.stop[joins.tail],
        end_quality=pieces.end_quality[joins.tail],
        quality=summed(pieces.quality, np.zeros(len(pairs.left))),
        targets=summed(pieces.targets, pairs.gap_sums.targets),
        count=summed(pieces.count, pairs.gap_sums.count),
        expected=summed(pieces.expected, pairs.gap_sums.expected),
        likelihood_nc=summed(pieces.likelihood_nc, pairs.gap_sums.likelihood_nc),
    )
    is_head = joins.head == np.arange(len(joins.head))
    return combined[is_head]


def _drop_weak_inside_others(segments: Segments, n_targets: int) -> Segments:
    """Return the sorted segments without the weak ones that lie inside another of their sample."""
    end = segments.sample.astype(np.int64) * n_targets + segments.stop  # with the samples laid end to end
    is_inside_another = np.r_[False, end[1:] <= np.maximum.accumulate(end)[:-1]]
    return segments[~is_inside_another | (segments.quality >= PASS_QUALITY)]


def drop_mosaic_edges(segments: Segments, mosaics: BroadEvents, window: int) -> Segments:
    """Return the segments, which are sorted by sample, without those that only correct the end of a mosaic.

    A mosaic's ends are known to within a window. The targets on the wrong side of one look like a small event.
    """
    ratio = segments.count / (segments.expected * segments.ploidy / 2)
    is_edge = np.zeros(len(ratio), bool)
    for sample, first, stop, level in zip(mosaics.sample, mosaics.first, mosaics.stop, mosaics.ratio, strict=True):
        own = slice(*np.searchsorted(segments.sample, [sample, sample + 1]))
        # Inside the mosaic, an edge is at the normal depth. Outside it, an edge is at the mosaic's.
        is_inside = (segments.first[own] >= first) & (segments.stop[own] <= stop)
        misfit = np.where(is_inside, ratio[own] * level - 1, ratio[own] - level)
        has_edge_depth = np.abs(misfit) < abs(level - 1) / 2
        for end in (first, stop):
            is_near_end = (segments.first[own] >= end - window) & (segments.stop[own] <= end + window)
            is_edge[own] |= has_edge_depth & is_near_end
    return segments[~is_edge]
