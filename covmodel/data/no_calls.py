"""Where the counts cannot tell a sample's copy number, and why.

A call that lies mostly in a no-call is filtered with its reason, and a genotype there is left empty. Its targets are
blind spots, so that no gene with one reads as negative.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns, changes, spans, stretches

EVERY_SAMPLE = -1


class Reason(IntEnum):
    """Why there is no call. Models and results store the numbers, and the tables show the names in lower case."""

    NONE = 0
    UNCLEAR_BASELINE = 1
    NO_WHOLE_COPIES = 2
    BATCH_EFFECT = 3
    BIAS_OR_CNV = 4
    UNKNOWN_SEX = 5
    UNCLEAR_DEPTH = 6
    FOLLOWS_LABEL = 7
    SIMILAR_GENE = 8
    NO_TARGET = 9  # only of a genotype in a merged result. It follows from the kits, and is not stored as a no-call.

    @property
    def word(self) -> str:
        """The name in the tables."""
        return self.name.lower()

    @property
    def spares_zero_copies(self) -> bool:
        """Whether a sample without reads has no copy all the same."""
        return self in (Reason.UNCLEAR_BASELINE, Reason.BIAS_OR_CNV, Reason.UNKNOWN_SEX, Reason.UNCLEAR_DEPTH)


DESCRIPTIONS = {
    Reason.UNCLEAR_BASELINE: "The samples differ here, and it is not clear which depth stands for two copies.",
    Reason.NO_WHOLE_COPIES: "The depth here fits no whole number of copies. Reads of a similar gene may be mixed in.",
    Reason.BATCH_EFFECT: "The depth here follows the sequencing batches, and so may be a fault of the assay.",
    Reason.BIAS_OR_CNV: "A bias that this sample shares with others explains the depth about as well as a CNV does.",
    Reason.UNKNOWN_SEX: "The sample's sex is not known, and so neither is its normal number of copies here.",
    Reason.UNCLEAR_DEPTH: "The sample's normal depth is unclear: its targets lie at two levels, or most lack a count.",
    Reason.FOLLOWS_LABEL: "Samples with the same technical label, such as a barcode, have the same depth here.",
    Reason.SIMILAR_GENE: "The reads here do not tell the copies of this gene from those of a near-identical one.",
    Reason.NO_TARGET: "No target of the assay lies here.",
}


@dataclass(frozen=True)
class NoCalls(Columns):
    """Stretches of targets at which a sample, or every sample, cannot be called."""

    sample: np.ndarray  # its column of the cohort, or EVERY_SAMPLE
    first: np.ndarray  # the first row of the cohort
    stop: np.ndarray  # the row after the last
    reason: np.ndarray

    @classmethod
    def of(cls, reason: Reason | np.ndarray, *, sample: np.ndarray | int, first: np.ndarray, stop: np.ndarray) -> Self:
        """Return no-calls with the usual types. One reason, or one sample, may stand for all."""
        return cls(
            sample=np.full(len(first), sample, np.int64),
            first=np.asarray(first, np.int64),
            stop=np.asarray(stop, np.int64),
            reason=np.full(len(first), reason, np.int8),
        )

    @classmethod
    def none(cls) -> Self:
        """Return the record of a cohort that can be called everywhere."""
        return cls.of(Reason.NONE, sample=EVERY_SAMPLE, first=np.zeros(0), stop=np.zeros(0))

    @classmethod
    def of_targets(cls, reason_t: np.ndarray, contig_t: np.ndarray) -> Self:
        """Return no-calls for every sample, at the targets that have a reason."""
        first, stop = stretches(changes(reason_t, contig_t))
        return cls.of(reason_t[first], sample=EVERY_SAMPLE, first=first, stop=stop)[reason_t[first] != Reason.NONE]

    def __len__(self) -> int:
        return len(self.first)

    def cells(self, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """Tell for some sorted rows, and some sorted and distinct samples, whether the cell lies in a no-call."""
        low = np.searchsorted(rows, self.first)
        high = np.searchsorted(rows, self.stop)
        inside_ts = np.zeros((len(rows), len(samples)), bool)
        target = spans(low, high)
        sample = np.repeat(self.sample, high - low)
        inside_ts[target[sample == EVERY_SAMPLE]] = True
        is_chosen = np.isin(sample, samples)
        inside_ts[target[is_chosen], np.searchsorted(samples, sample[is_chosen])] = True
        return inside_ts

    def covers(self, sample: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Tell for each sample's stretch whether half of it or more lies in no-calls. The arguments broadcast."""
        for_all = self[self.sample == EVERY_SAMPLE]
        own = self[self.sample != EVERY_SAMPLE]
        # Each sample's rows follow those of the sample before it, on one axis.
        offset = np.asarray(sample, np.int64) << 32
        own_offset = own.sample << 32
        inside = _overlap(for_all.first, for_all.stop, first, stop)
        inside = inside + _overlap(own.first + own_offset, own.stop + own_offset, first + offset, stop + offset)
        return 2 * inside >= np.maximum(stop - first, 1)

    def forbid_calls(
        self, sample: np.ndarray, first: np.ndarray, stop: np.ndarray, cn: np.ndarray
    ) -> dict[Reason, np.ndarray]:
        """Tell, for each reason that occurs, which of these statements of a copy number it forbids."""
        forbidden = {}
        for reason, own in self.by_reason().items():
            forbidden[reason] = own.covers(sample, first, stop) & ~(reason.spares_zero_copies & (cn == 0))
        return forbidden

    def forbid_genotypes(self, first_j: np.ndarray, stop_j: np.ndarray, cn_js: np.ndarray) -> np.ndarray:
        """Tell which of all samples' genotypes over some intervals must be left empty."""
        forbidden_js = np.zeros(cn_js.shape, bool)
        touched = np.flatnonzero(_overlap(self.first, self.stop, first_j, stop_j))
        samples = np.arange(cn_js.shape[1])
        for own_js in self.forbid_calls(
            samples, first_j[touched, None], stop_j[touched, None], cn_js[touched]
        ).values():
            forbidden_js[touched] |= own_js
        return forbidden_js

    def among(self, rows: np.ndarray) -> Self:
        """Return the no-calls that hold any of some sorted rows, with their ends counted among those."""
        within = replace(self, first=np.searchsorted(rows, self.first), stop=np.searchsorted(rows, self.stop))
        return within[within.stop > within.first]

    def replacing(self, reason: Reason, new: Self) -> Self:
        """Return these no-calls with new ones in place of all that have the reason."""
        return self.join([self[self.reason != reason], new])

    def by_reason(self) -> dict[Reason, Self]:
        """Return the no-calls of each reason that occurs."""
        return {Reason(reason): self[self.reason == reason] for reason in np.unique(self.reason)}


def _overlap(first_i: np.ndarray, stop_i: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return how many places of each range from `first` to `stop` lie in any of the ranges along axis i."""
    if not len(first_i):
        return np.zeros(np.shape(first), np.int64)
    order = np.argsort(first_i, kind="stable")
    stop_i = np.maximum.accumulate(stop_i[order])
    first_i = np.maximum(first_i[order], np.r_[0, stop_i[:-1]])
    length_i = stop_i - first_i
    before_i = np.cumsum(length_i) - length_i

    def covered_before(place: np.ndarray) -> np.ndarray:
        i = (np.searchsorted(first_i, place, side="right") - 1).clip(0)
        return before_i[i] + (place - first_i[i]).clip(0, length_i[i])

    return covered_before(stop) - covered_before(first)
