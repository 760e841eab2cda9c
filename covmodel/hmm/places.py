"""Stretches of targets in single samples, as sets that can be merged and compared."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns, spans, stretches

SAMPLE_SHIFT = 32  # on one axis, each sample's rows follow those of the sample before it at 2 to this power


@dataclass(frozen=True)
class Places(Columns):
    """Some stretches, each in one sample."""

    sample: np.ndarray
    first: np.ndarray  # rows of the cohort
    stop: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, first: np.ndarray, stop: np.ndarray) -> Self:
        """Return places with the usual types."""
        return cls(sample=sample.astype(np.int64), first=first.astype(np.int64), stop=stop.astype(np.int64))

    def merged(self) -> Self:
        """Return the same cells as sorted places that do not overlap."""
        ordered = self[np.lexsort((self.first, self.sample))]
        offset = ordered.sample << SAMPLE_SHIFT
        reach = np.maximum.accumulate(ordered.stop + offset)
        heads, stops = stretches(ordered.first + offset >= np.roll(reach, 1))
        return self.of(ordered.sample[heads], ordered.first[heads], (reach - offset)[stops - 1])

    def share_within(self, others: "Places") -> np.ndarray:
        """Return the share of each place's rows that lie in any of the others."""
        others = others.merged()
        # The entry in front gives every row a place that starts at or before it.
        first_j = np.r_[-1, others.first + (others.sample << SAMPLE_SHIFT)]
        length_j = np.r_[0, others.stop - others.first]
        before_j = np.cumsum(length_j) - length_j

        def covered_before(row: np.ndarray) -> np.ndarray:
            place = row + (self.sample << SAMPLE_SHIFT)
            j = np.searchsorted(first_j, place, side="right") - 1
            return before_j[j] + np.minimum(place - first_j[j], length_j[j])

        return (covered_before(self.stop) - covered_before(self.first)) / (self.stop - self.first)

    def owners(self, others: "Places") -> np.ndarray:
        """Return for each place the last of the others that holds half of it or more, or else -1."""
        middle = (self.first + self.stop) // 2 + (self.sample << SAMPLE_SHIFT)
        order = np.argsort(middle, kind="stable")
        offset = others.sample << SAMPLE_SHIFT
        low = np.searchsorted(middle[order], others.first + offset)
        high = np.searchsorted(middle[order], others.stop + offset, side="right")
        own = order[spans(low, high)]
        other = np.repeat(np.arange(len(low)), high - low)
        shared_rows = np.minimum(self.stop[own], others.stop[other]) - np.maximum(self.first[own], others.first[other])
        holds_half = 2 * shared_rows >= (self.stop - self.first)[own]
        owner = np.full(len(middle), -1)
        np.maximum.at(owner, own[holds_half], other[holds_half])
        return owner
