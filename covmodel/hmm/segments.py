"""From the HMM's messages at the cells that may not be neutral to calls, with exact qualities computed in logs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Array, Columns, Sized, changes, spans, stretches
from covmodel.core.device import array_module, to_host
from covmodel.hmm.emissions import N_STATES, Evidence, log_likelihoods
from covmodel.hmm.forward_backward import Chain, Decoded

LEAST_POSTERIOR = 0.02  # of a loss or a gain, for a candidate to be listed
TRIM = 1 / 3  # a call spans the targets whose chance exceeds this share of its peak
PHRED = 10 / np.log(10)
COPIES = np.arange(N_STATES)


def log_sum(logs: np.ndarray, axis: int | tuple[int, ...] = -1) -> np.ndarray:
    top = logs.max(axis=axis, keepdims=True)
    return np.squeeze(top + np.log(np.exp(logs - top).sum(axis=axis, keepdims=True)), axis=axis)


def normalized(logs_nc: np.ndarray) -> np.ndarray:
    return logs_nc - log_sum(logs_nc)[..., None]


@dataclass(frozen=True)
class Candidates(Columns):
    """Cells that may lie in a CNV, and their neighbours. Arrays over copy numbers are logs."""

    row: np.ndarray
    sample: np.ndarray
    may_differ: np.ndarray  # else it is only a neighbour
    ploidy: np.ndarray
    count: np.ndarray
    expected: np.ndarray
    stay: np.ndarray
    prior_nc: np.ndarray
    before_nc: np.ndarray
    likelihood_nc: np.ndarray
    after_nc: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, evidence: Evidence, ploidy_ts: Array, chain: Chain, decoded: Decoded, tail_s: np.ndarray
    ) -> Self:
        xp = array_module(ploidy_ts)
        inner_ts = xp.abs(decoded.copies_ts - ploidy_ts) > LEAST_POSTERIOR / 2
        chosen_ts = inner_ts.copy()
        chosen_ts[1:] |= inner_ts[:-1]
        chosen_ts[:-1] |= inner_ts[1:]
        chosen_ts[0] = chosen_ts[-1] = True  # their neighbours lie in other blocks
        t, s = xp.divmod(xp.flatnonzero(chosen_ts), chosen_ts.shape[1])
        cells = evidence.apply(lambda values_ts: values_ts[t, s][None])
        columns = (
            s.astype(np.int32),
            inner_ts[t, s],
            ploidy_ts[t, s].astype(np.int8),
            cells.counts_ts[0],
            cells.expected_ts[0],
            chain.stay_t[t],
            xp.log(chain.prior_jcs[chain.kind_t[t], :, s]),
            xp.log(decoded.before_tcs[t, :, s]),
            log_likelihoods(cells, tail_s[to_host(s)])[0].T,
            xp.log(decoded.after_tcs[t, :, s]),
        )
        return cls(rows[to_host(t)], *map(to_host, columns))

    def log_transitions(self) -> np.ndarray:
        """Into each cell: cells x from x to."""
        stay = self.stay[:, None, None].astype(np.float64)
        return np.log(stay * np.eye(N_STATES) + (1 - stay) * np.exp(self.prior_nc.astype(np.float64))[:, None, :])


@dataclass(frozen=True)
class Segments(Columns):
    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray
    ploidy: np.ndarray
    cn: np.ndarray
    targets: np.ndarray  # that are not masked
    count: np.ndarray
    expected: np.ndarray  # at two copies
    quality: np.ndarray
    start_quality: np.ndarray
    end_quality: np.ndarray
    prior_nc: np.ndarray
    likelihood_nc: np.ndarray

    @property
    def cn_quality(self) -> np.ndarray:
        """Against there being no CNV, or one with another copy number throughout."""
        logs_nc = normalized(np.where(self.ploidy[:, None] == COPIES, -np.inf, self.prior_nc + self.likelihood_nc))
        log_other, log_none = log_sum(np.where(self.cn[:, None] == COPIES, -np.inf, logs_nc)), -self.quality / PHRED
        return -PHRED * np.logaddexp(log_none, np.log1p(-np.exp(log_none)) + log_other)


def find_segments(cells: Candidates) -> Segments:
    cells = cells[np.lexsort((cells.row, cells.sample))]
    log_posterior_nc = normalized(cells.before_nc.astype(np.float64) + cells.likelihood_nc + cells.after_nc)
    posterior_nc = np.exp(log_posterior_nc)
    follows = ~changes(cells.sample, cells.row - np.arange(len(cells.row))) & (cells.stay > 0)
    parts = []
    for sign in (-1, 1):
        side_nc = np.sign(COPIES - cells.ploidy[:, None]) == sign
        first, stop, cn = _extents(posterior_nc * side_nc, follows, cells.count >= 0)
        parts.append((side_nc[first], first, stop, cn))
    return _describe(cells, log_posterior_nc, follows, *map(np.concatenate, zip(*parts, strict=True)))


def _extents(side_nc: np.ndarray, follows: np.ndarray, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Runs of one copy number, where the chance of the loss or gain is over half its peak. No end is masked."""
    chance, cn = side_nc.sum(axis=1), side_nc.argmax(axis=1)
    starts, stops = stretches(~follows | changes(chance > LEAST_POSTERIOR))
    peak = np.repeat(np.maximum.reduceat(chance, starts), stops - starts)
    inside = chance > np.maximum(peak * TRIM, LEAST_POSTERIOR)
    cell = np.flatnonzero(inside & counted)
    starts, stops = stretches(changes(np.cumsum(~follows | changes(inside))[cell], cn[cell]))
    return cell[starts], cell[stops - 1] + 1, cn[cell[starts]]


def _describe(
    cells: Candidates,
    log_posterior_nc: np.ndarray,
    follows: np.ndarray,
    side_nc: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    cn: np.ndarray,
) -> Segments:
    inner, lengths = cells[spans(first, stop)], stop - first
    heads = np.cumsum(lengths) - lengths

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.astype(np.float64), heads)

    # P(all neutral) = P(the first is) * the product of P(each further one is | the one before it is).
    each, prior_nc = np.arange(len(inner.row)), np.exp(inner.prior_nc.astype(np.float64))
    from_neutral_nc = (1 - inner.stay[:, None]) * prior_nc + inner.stay[:, None] * (inner.ploidy[:, None] == COPIES)
    log_neutral = normalized(np.log(from_neutral_nc) + inner.likelihood_nc + inner.after_nc)[each, inner.ploidy]
    log_neutral[heads] = log_posterior_nc[first, cells.ploidy[first]]

    def border_quality(inside: np.ndarray, outside: np.ndarray, joined: np.ndarray) -> np.ndarray:
        """The chance that the inside cell is not in the event, or that the outside one has the same copy number."""
        left, right = cells[np.minimum(inside, outside)], cells[np.maximum(inside, outside)]
        joint_ncc = (
            (left.before_nc + left.likelihood_nc)[:, :, None]
            + right.log_transitions()
            + (right.likelihood_nc + right.after_nc)[:, None, :]
        )
        joint_ncc = np.where((outside < inside)[:, None, None], joint_ncc.transpose(0, 2, 1), joint_ncc)
        wrong_ncc = ~side_nc[:, :, None] | np.eye(N_STATES, dtype=bool)
        paired = log_sum(np.where(wrong_ncc, joint_ncc, -np.inf), (1, 2)) - log_sum(joint_ncc, (1, 2))
        return -PHRED * np.where(joined, paired, log_sum(np.where(side_nc, -np.inf, log_posterior_nc[inside])))

    counted = inner.count >= 0
    return Segments(
        cells.sample[first],
        cells.row[first],
        cells.row[stop - 1] + 1,
        cells.ploidy[first],
        cn,
        total(counted).astype(np.int64),
        total(inner.count * counted),
        total(inner.expected * counted),
        -PHRED * total(log_neutral),
        border_quality(first, first - 1, follows[first]),
        border_quality(stop - 1, stop % len(follows), np.append(follows, False)[stop]),
        cells.prior_nc[first].astype(np.float64),
        total(inner.likelihood_nc),
    )


@dataclass(frozen=True)
class PartialSegments(Sized):
    """The segments of some consecutive rows, and the cells whose run reaches an end and may go on beyond it."""

    first: int
    last: int
    segments: Segments
    open_cells: Candidates

    @classmethod
    def of(cls, first: int, last: int, cells: Candidates, *found: Segments) -> Self:
        order = np.lexsort((cells.row, cells.sample))
        row = cells.row[order]
        starts, stops = stretches(changes(cells.sample[order], row - np.arange(len(row))))
        is_open = np.repeat((row[starts] == first) | (row[stops - 1] == last), stops - starts)
        # Most runs are only the two cells at a border, and hold nothing.
        is_closed = np.repeat(np.logical_or.reduceat(cells.may_differ[order], starts), stops - starts) & ~is_open
        if is_closed.any() or not found:
            found = (*found, find_segments(cells[order[is_closed]]))
        return cls(first, last, Segments.join(found), cells[order[is_open]])

    def __add__(self, right: Self) -> Self:
        cells = Candidates.join([self.open_cells, right.open_cells])
        return self.of(self.first, right.last, cells, self.segments, right.segments)

    def closed(self) -> Segments:
        return Segments.join([self.segments, find_segments(self.open_cells)])
