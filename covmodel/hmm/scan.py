"""A quick look at every cell, for stretches whose depth is off where the HMM sees no CNV. They may be mosaics.

The cohort's rows are scanned in fixed groups, so that the hits do not depend on the cut into blocks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sized
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.hmm.emissions import Evidence
from covmodel.hmm.places import Places
from covmodel.hmm.waves import Waves

# Tuned for speed: targets are summed in bins, and the stretches are whole bins within one group.
BIN_TARGETS = 4
GROUP_BINS = 16
GROUP_TARGETS = BIN_TARGETS * GROUP_BINS
# In standard deviations, with the waves. By judgement: a part of any stretch that could be called passes the first.
# A single target must pass the second.
MIN_HIT_Z = 4.0
MIN_TARGET_Z = F32(5.5)
MIN_HIT_SHIFT = F32(0.09)  # derived: a little under the shift of the faintest mosaic that is called


@dataclass(frozen=True)
class Scanned(Columns):
    """Some adjacent rows, with what the HMM made of them."""

    rows: np.ndarray
    evidence: Evidence
    ploidy_ts: Array
    copies_ts: Array

    def on_host(self) -> Self:
        """Return a copy in the host's memory."""
        return type(self)(
            rows=self.rows,
            evidence=self.evidence.apply(lambda values: to_host(values).copy()),
            ploidy_ts=to_host(self.ploidy_ts).copy(),
            copies_ts=to_host(self.copies_ts).copy(),
        )


@dataclass(frozen=True)
class PartialScan(Sized):
    """The hits in some adjacent blocks. Those of adjacent blocks add, from left to right."""

    hits: Places
    head: Scanned  # the rows before the first whole group, which a block of the usual size does not have
    tail: Scanned  # those after the last
    limit_js: np.ndarray

    @classmethod
    def of(cls, cells: Scanned, waves: Waves) -> Self:
        """Scan the whole groups among some rows."""
        length_j = BIN_TARGETS * np.arange(1, GROUP_BINS + 1)
        limit_js = MIN_HIT_Z**2 * waves.inflation(np.arange(len(waves.strength_sj)), length_j[:, None])
        limit_js = np.ascontiguousarray(limit_js, F32)
        first = min(-int(cells.rows[0]) % GROUP_TARGETS, len(cells.rows))
        stop = len(cells.rows) - (len(cells.rows) - first) % GROUP_TARGETS
        hits = _find_hits(cells[first:stop], limit_js)
        return cls(hits=hits, head=cells[:first].on_host(), tail=cells[stop:].on_host(), limit_js=limit_js)

    def __add__(self, right: Self) -> Self:
        hits = Places.join([self.hits, right.hits])
        head = self.head
        tail = right.tail
        between = Scanned.join([self.tail, right.head])
        if len(between.rows) == GROUP_TARGETS:
            hits = Places.join([hits, _find_hits(between, self.limit_js)])
        elif len(self.tail.rows):  # the right side ends within the group
            tail = between
        elif len(between.rows):  # the left side begins within it
            head = Scanned.join([head, between])
        return type(self)(hits=hits, head=head, tail=tail, limit_js=self.limit_js)

    def closed(self) -> Places:
        """Return all hits, once the blocks of the whole cohort have been added."""
        return Places.join([self.hits, _find_hits(self.tail, self.limit_js)])


def _find_hits(cells: Scanned, limit_js: np.ndarray) -> Places:
    """Return the hits in rows that begin with a group. Axis i lists the bins."""
    xp = array_module(cells.ploidy_ts)
    n_targets, n_samples = cells.ploidy_ts.shape
    weight_is = xp.zeros(((n_targets + BIN_TARGETS - 1) // BIN_TARGETS, n_samples), F32)
    score_is = xp.zeros_like(weight_is)
    length_is = xp.zeros_like(weight_is)
    evidence = cells.evidence
    _sum_bins(
        weight_is,
        score_is,
        length_is,
        evidence.counts_ts,
        evidence.expected_ts,
        evidence.dispersion_ts,
        cells.ploidy_ts,
        cells.copies_ts,
    )
    _mark_hits(weight_is, score_is, length_is, xp.asarray(limit_js))
    flat = xp.flatnonzero(length_is > 0)
    first_bin, sample = np.divmod(to_host(flat), n_samples)
    stop = np.minimum((first_bin + to_host(length_is.ravel()[flat]).astype(np.int64)) * BIN_TARGETS, n_targets)
    return Places.of(sample, cells.rows[first_bin * BIN_TARGETS], cells.rows[stop - 1] + 1)


@Kernel
def _sum_bins(
    weight_is: Array,
    score_is: Array,
    length_is: Array,
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    ploidy_ts: Array,
    copies_ts: Array,
) -> None:
    """Add each cell to its bin, as far as the HMM takes it for neutral. A bin with a far outlier is a hit of length 1.

    The residual 3 * (ratio - 1) / (ratio + 2) is close to that of the cube root, whose noise is all but symmetric.
    """
    for i in rows(weight_is.shape[0]):
        weight_s = weight_is[i]
        score_s = score_is[i]
        length_s = length_is[i]
        for t in range(i * BIN_TARGETS, min((i + 1) * BIN_TARGETS, counts_ts.shape[0])):
            for s in lanes(weight_is.shape[1]):
                count = F32(counts_ts[t, s])
                mean = expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)) * F32(0.5)
                neutral = max(F32(1) - abs(copies_ts[t, s] - ploidy_ts[t, s]), F32(0)) * F32(count >= 0)
                weight = neutral * mean / (F32(1) + mean * dispersion_ts[t, s])
                residual = F32(3) * (count - mean) / (abs(count) + mean + mean)
                weight_s[s] += weight
                score_s[s] += weight * residual
                length_s[s] = max(length_s[s], F32(weight * residual * residual > MIN_TARGET_Z * MIN_TARGET_Z))


@Kernel
def _mark_hits(weight_is: Array, score_is: Array, length_is: Array, limit_js: Array) -> None:
    """Write into `length_is` the bins of the longest hit that begins at each bin. The sums are overwritten.

    Tuned for speed: stretches of over four bins begin only at every fourth.
    """
    n_bins = weight_is.shape[0]
    for group in rows((n_bins + GROUP_BINS - 1) // GROUP_BINS):
        for i in range(group * GROUP_BINS, min((group + 1) * GROUP_BINS, n_bins)):
            place = i % GROUP_BINS
            reach = min(GROUP_BINS if place % 4 == 0 else 4, GROUP_BINS - place, n_bins - i)
            weight_s = weight_is[i]
            score_s = score_is[i]
            length_s = length_is[i]
            for j in range(reach):
                limit_s = limit_js[j]
                if j:
                    next_weight_s = weight_is[i + j]
                    next_score_s = score_is[i + j]
                    for s in lanes(weight_is.shape[1]):
                        weight_s[s] += next_weight_s[s]
                        score_s[s] += next_score_s[s]
                for s in lanes(weight_is.shape[1]):
                    least = weight_s[s] * max(limit_s[s], weight_s[s] * MIN_HIT_SHIFT * MIN_HIT_SHIFT)
                    length_s[s] = F32(j + 1) if score_s[s] * score_s[s] > least else length_s[s]
