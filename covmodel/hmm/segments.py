"""From candidate cells to segments: stretches of one copy number in one sample, which are the raw calls.

A quality is -10 * log10 of a chance under the HMM's posterior. Those chances can be tiny, so they are kept as logs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns, Sized, changes, spans, stretches
from covmodel.hmm.candidates import Candidates
from covmodel.hmm.emissions import N_STATES
from covmodel.hmm.forward_backward import MIN_POSTERIOR
from covmodel.hmm.places import Places

# By judgement: a segment spans the targets whose chance of its loss or gain is over this share of the peak.
MIN_SHARE_OF_PEAK = 1 / 3
# Derived: a natural log times this is on the Phred scale.
PHRED = 10 / np.log(10)
# The copy number of each state.
COPIES = np.arange(N_STATES)


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Return log(sum(exp(logs))) along the last axis, without overflow."""
    # NumPy reduces a short axis several times as fast if it comes first.
    terms = np.ascontiguousarray(np.moveaxis(logs, -1, 0))
    top = terms.max(axis=0)
    return top + np.log(np.exp(terms - top).sum(axis=0))


def _normalized(logs_nc: np.ndarray) -> np.ndarray:
    """Return logs of chances that sum to 1 over the copy numbers."""
    return logs_nc - log_sum(logs_nc)[..., None]


@dataclass(frozen=True)
class Segments(Columns):
    """Stretches of one copy number that differs from the ploidy. Axis n lists them."""

    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray
    ploidy: np.ndarray
    cn: np.ndarray
    fraction: np.ndarray  # of the sample's DNA that has that copy number
    targets: np.ndarray  # the number that are not masked
    count: np.ndarray  # summed over those targets
    expected: np.ndarray  # likewise, at two copies
    quality: np.ndarray  # against all its targets being neutral
    start_quality: np.ndarray  # against the event starting at another target
    end_quality: np.ndarray
    prior_nc: np.ndarray  # the log prior of the first target
    likelihood_nc: np.ndarray  # the log likelihood of one copy number throughout

    @property
    def places(self) -> Places:
        """Where the segments lie."""
        return Places.of(self.sample, self.first, self.stop)

    @property
    def cn_quality(self) -> np.ndarray:
        """The quality against there being no CNV, or one with another copy number throughout.

        P(wrong) = P(no CNV) + (1 - P(no CNV)) * P(another copy number | a CNV)
        """
        is_neutral_nc = self.ploidy[:, None] == COPIES
        is_called_nc = self.cn[:, None] == COPIES
        log_given_cnv_nc = _normalized(np.where(is_neutral_nc, -np.inf, self.prior_nc + self.likelihood_nc))
        log_another = log_sum(np.where(is_called_nc, -np.inf, log_given_cnv_nc))
        log_no_cnv = -self.quality / PHRED
        return -PHRED * np.logaddexp(log_no_cnv, np.log1p(-np.exp(log_no_cnv)) + log_another)


@dataclass(frozen=True)
class _Extents(Columns):
    """Where each segment lies among the sorted candidates."""

    first: np.ndarray
    stop: np.ndarray
    cn: np.ndarray
    same_type_nc: np.ndarray  # whether each copy number is a loss, for a loss, or a gain, for a gain


def find_segments(cells: Candidates) -> Segments:
    """Return the losses and then the gains among some candidates, which may come in any order."""
    cells = cells[np.lexsort((cells.row, cells.sample))]
    log_posterior_nc = _normalized(cells.before_nc.astype(np.float64) + cells.likelihood_nc + cells.after_nc)
    posterior_nc = np.exp(log_posterior_nc)
    # Whether the chain links each cell to the one before it in the list.
    is_linked = ~_opens_stretch(cells.sample, cells.row) & (cells.stay > 0)

    change_nc = COPIES - cells.ploidy[:, None]
    losses = _find_extents(cells, posterior_nc, is_linked, change_nc < 0)
    gains = _find_extents(cells, posterior_nc, is_linked, change_nc > 0)
    return _describe(cells, log_posterior_nc, is_linked, _Extents.join([losses, gains]))


def _opens_stretch(sample: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return whether each of some sorted cells opens a stretch of adjacent targets in one sample."""
    return changes(sample, row - np.arange(len(row)))


def _find_extents(
    cells: Candidates, posterior_nc: np.ndarray, is_linked: np.ndarray, of_type_nc: np.ndarray
) -> _Extents:
    """Return the segments of one type, whose copy numbers `of_type_nc` marks. None ends at a masked cell."""
    chance_nc = posterior_nc * of_type_nc
    chance = chance_nc.sum(axis=1)
    cn = chance_nc.argmax(axis=1)

    # Each stretch above MIN_POSTERIOR is trimmed to the cells near its own peak.
    starts, stops = stretches(~is_linked | changes(chance > MIN_POSTERIOR))
    peak = np.repeat(np.maximum.reduceat(chance, starts), stops - starts)
    is_inside = chance > np.maximum(peak * MIN_SHARE_OF_PEAK, MIN_POSTERIOR)

    # What is left is cut wherever the best copy number changes from one counted cell to the next.
    stretch = np.cumsum(~is_linked | changes(is_inside))
    counted = np.flatnonzero(is_inside & (cells.count >= 0))
    starts, stops = stretches(changes(stretch[counted], cn[counted]))
    first = counted[starts]
    return _Extents(first=first, stop=counted[stops - 1] + 1, cn=cn[first], same_type_nc=of_type_nc[first])


def _describe(cells: Candidates, log_posterior_nc: np.ndarray, is_linked: np.ndarray, extents: _Extents) -> Segments:
    """Return the segments at these extents, with their sums and qualities."""
    first = extents.first
    stop = extents.stop
    last = stop - 1
    members = cells[spans(first, stop)]
    lengths = stop - first
    first_member = np.cumsum(lengths) - lengths

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(np.float64), first_member)

    # P(all are neutral) = P(the first is) * the product of P(each further one is | the one before it is).
    log_neutral = _log_stays_neutral(members)
    log_neutral[first_member] = log_posterior_nc[first, cells.ploidy[first]]

    # Past either end of the list there is no neighbour. The index wraps around, and the border is not linked.
    start_joint_ncc = _log_joint(cells, first, first - 1)
    end_joint_ncc = _log_joint(cells, last, stop % len(is_linked))
    is_end_linked = np.append(is_linked, False)[stop]

    is_counted = members.count >= 0
    return Segments(
        sample=cells.sample[first],
        first=cells.row[first],
        stop=cells.row[last] + 1,
        ploidy=cells.ploidy[first],
        cn=extents.cn,
        fraction=np.ones(len(first)),
        targets=total(is_counted).astype(np.int64),
        count=total(members.count * is_counted),
        expected=total(members.expected * is_counted),
        quality=-PHRED * total(log_neutral),
        start_quality=_border_quality(start_joint_ncc, log_posterior_nc[first], is_linked[first], extents.same_type_nc),
        end_quality=_border_quality(end_joint_ncc, log_posterior_nc[last], is_end_linked, extents.same_type_nc),
        prior_nc=cells.prior_nc[first].astype(np.float64),
        likelihood_nc=total(members.likelihood_nc),
    )


def _log_stays_neutral(cells: Candidates) -> np.ndarray:
    """Return the log posterior chance that each cell is neutral, given that the cell before it is."""
    prior_nc = np.exp(cells.prior_nc.astype(np.float64))
    is_neutral_nc = cells.ploidy[:, None] == COPIES
    from_neutral_nc = (1 - cells.stay[:, None]) * prior_nc + cells.stay[:, None] * is_neutral_nc
    log_posterior_nc = _normalized(np.log(from_neutral_nc) + cells.likelihood_nc + cells.after_nc)
    return log_posterior_nc[np.arange(len(cells.row)), cells.ploidy]


def _log_joint(cells: Candidates, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Return the log posterior of pairs of neighbours, up to a constant, as pairs x inside copies x outside copies."""
    left = cells[np.minimum(inside, outside)]
    right = cells[np.maximum(inside, outside)]
    from_left_nc = left.before_nc + left.likelihood_nc
    from_right_nc = right.likelihood_nc + right.after_nc
    joint_ncc = from_left_nc[:, :, None] + right.log_transitions() + from_right_nc[:, None, :]
    return np.where((outside < inside)[:, None, None], joint_ncc.transpose(0, 2, 1), joint_ncc)


def _border_quality(
    joint_ncc: np.ndarray, log_inside_nc: np.ndarray, is_linked: np.ndarray, same_type_nc: np.ndarray
) -> np.ndarray:
    """Return the quality of a border of each segment.

    A border is wrong if the cell inside it is not in an event of the segment's type, or if the cell outside it has
    the same copy number. Where the chain breaks at the border, only the first can happen.
    """
    is_wrong_ncc = ~same_type_nc[:, :, None] | np.eye(N_STATES, dtype=bool)
    wrong_ncc = np.where(is_wrong_ncc, joint_ncc, -np.inf)
    log_if_linked = log_sum(wrong_ncc.reshape(-1, N_STATES**2)) - log_sum(joint_ncc.reshape(-1, N_STATES**2))
    log_if_broken = log_sum(np.where(same_type_nc, -np.inf, log_inside_nc))
    return -PHRED * np.where(is_linked, log_if_linked, log_if_broken)


@dataclass(frozen=True)
class PartialSegments(Sized):
    """The segments of the rows from `first` to `last`. Those of adjacent blocks add, from left to right."""

    first: int
    last: int
    segments: Segments
    open_cells: Candidates  # the stretches of candidates that reach either end, and so may go on beyond it

    @classmethod
    def of(cls, first: int, last: int, cells: Candidates, *found: Segments) -> Self:
        """Find the segments of the stretches that reach neither end, and join them to those already `found`."""
        order = np.lexsort((cells.row, cells.sample))
        row = cells.row[order]
        starts, stops = stretches(_opens_stretch(cells.sample[order], row))
        reaches_end = (row[starts] == first) | (row[stops - 1] == last)
        # Most stretches are only the two cells at a border between blocks, and hold nothing.
        may_differ = np.logical_or.reduceat(cells.may_differ[order], starts)
        is_open = np.repeat(reaches_end, stops - starts)
        is_closed = np.repeat(may_differ & ~reaches_end, stops - starts)

        parts = list(found)
        if is_closed.any() or not parts:
            parts.append(find_segments(cells[order[is_closed]]))
        return cls(first=first, last=last, segments=Segments.join(parts), open_cells=cells[order[is_open]])

    def __add__(self, right: Self) -> Self:
        cells = Candidates.join([self.open_cells, right.open_cells])
        return self.of(self.first, right.last, cells, self.segments, right.segments)

    def closed(self) -> Segments:
        """Return all the segments, once no further block can join."""
        return Segments.join([self.segments, find_segments(self.open_cells)])
