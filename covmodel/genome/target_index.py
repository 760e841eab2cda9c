"""From coordinates to rows of the targets."""

from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from covmodel.core.limits import MAX_POSITION
from covmodel.errors import InputError
from covmodel.genome.contigs import contig_among
from covmodel.genome.intervals import IntervalIndex, contig_origins
from covmodel.genome.regions import Coordinates


class TargetIndex:
    """A cohort's targets on the one axis of `covmodel.genome.intervals`. They must be in genome order."""

    def __init__(self, targets: pd.DataFrame) -> None:
        places = Coordinates(targets)
        self._contig_numbers = {name: number for number, name in enumerate(places.names)}
        origin_t = contig_origins(places.contig_t)
        self.start_t = origin_t + places.start_t
        self.end_t = origin_t + places.end_t

    def origins(self, intervals: pd.DataFrame) -> np.ndarray:
        """Return the place before the first base of each interval's contig. It is negative if no target lies there."""
        spelling_j, spellings = pd.factorize(intervals["contig"], use_na_sentinel=False)
        known = self._contig_numbers
        numbers = [known.get(contig_among(str(name), known), -1) for name in spellings]
        return contig_origins(np.array(numbers, np.int64)[spelling_j])

    def among(self, kept_t: np.ndarray) -> Self:
        """Return the index of some of the targets, on the same axis."""
        kept = copy(self)
        kept.start_t = self.start_t[kept_t]
        kept.end_t = self.end_t[kept_t]
        return kept

    def rows(self, intervals: pd.DataFrame, may_touch: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return the first row, and the row after the last, of the targets that each of a user's intervals covers.

        An interval covers the targets whose middle it holds. If there is none, it covers those that it touches,
        or without `may_touch` none. Calls and sites need no such rule, since they keep their rows.
        """
        start_j, end_j = self._checked(intervals)
        low_j, high_j = IntervalIndex(self.start_t, self.end_t).ranges(start_j, end_j)
        first_j = low_j.copy()
        last_j = high_j - 1
        # Each end moves inwards until its target's middle lies in the interval.
        for row_j, inwards in ((first_j, 1), (last_j, -1)):
            moving = np.flatnonzero(first_j <= last_j)
            while len(moving):
                middle = (self.start_t[row_j[moving]] + self.end_t[row_j[moving]]) // 2
                moving = moving[(middle < start_j[moving]) | (middle > end_j[moving])]
                row_j[moving] += inwards
                moving = moving[first_j[moving] <= last_j[moving]]
        holds_middle_j = first_j <= last_j
        high_j = np.where(may_touch, high_j, low_j)
        return np.where(holds_middle_j, first_j, low_j), np.where(holds_middle_j, last_j + 1, high_j)

    def _checked(self, intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the intervals' ends on the axis, or refuse the first that makes no sense."""
        if missing := {"contig", "start", "end"} - set(intervals.columns):
            raise InputError(f"The intervals lack {', '.join(sorted(missing))}. Give contig, start and end.")
        origin_j = self.origins(intervals)
        start_j = pd.to_numeric(intervals["start"], errors="coerce").to_numpy(float)
        end_j = pd.to_numeric(intervals["end"], errors="coerce").to_numpy(float)
        faults = {
            "no target lies on that contig": origin_j < 0,
            "it must run from a start of 1 or more to its end": ~((start_j > 0) & (start_j <= end_j)),
        }
        for fault, is_bad_j in faults.items():
            if is_bad_j.any():
                bad = intervals[is_bad_j].astype(object).iloc[0]
                raise InputError(f"Cannot genotype {bad['contig']}:{bad['start']}-{bad['end']}: {fault}.")
        start_j = start_j.clip(max=MAX_POSITION + 1).astype(np.int64)
        end_j = end_j.clip(max=MAX_POSITION + 1).astype(np.int64)
        return origin_j + start_j, origin_j + end_j
