"""From coordinates to rows of the targets."""

import numpy as np
import pandas as pd

from covmodel.contigs import canonical_contig
from covmodel.errors import InputError
from covmodel.layout import Coordinates
from covmodel.limits import MAX_POSITION

CONTIG_SHIFT = 32


class TargetIndex:
    """Puts the contigs end to end, so that a place in the genome is one number."""

    def __init__(self, targets: pd.DataFrame) -> None:
        places = Coordinates(targets)
        self._contigs = {name: i for i, name in enumerate(places.names)}
        origin_t = places.contig_t.astype(np.int64) << CONTIG_SHIFT
        self.start_t, self.end_t = origin_t + places.start_t, origin_t + places.end_t

    def origins(self, intervals: pd.DataFrame) -> np.ndarray:
        """The place before the first base of each interval's contig. Negative if no target lies on that contig."""
        code_j, spellings = pd.factorize(intervals["contig"], use_na_sentinel=False)
        numbers = [self._contigs.get(canonical_contig(str(name)), -1) for name in spellings]
        return np.array(numbers, np.int64)[code_j] << CONTIG_SHIFT

    def rows(self, intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """From the first to the last target whose middle lies in each interval, or else that overlaps it."""
        start_j, end_j = self._checked(intervals)
        low_j = np.searchsorted(np.maximum.accumulate(self.end_t), start_j)
        high_j = np.maximum(low_j, np.searchsorted(self.start_t, end_j, side="right"))
        first_j, last_j = low_j.copy(), high_j - 1
        for row_j, step in ((first_j, 1), (last_j, -1)):
            j = np.flatnonzero(first_j <= last_j)
            while len(j):
                middle = (self.start_t[row_j[j]] + self.end_t[row_j[j]]) // 2
                j = j[(middle < start_j[j]) | (middle > end_j[j])]
                row_j[j] += step
                j = j[first_j[j] <= last_j[j]]
        return np.where(first_j <= last_j, first_j, low_j), np.where(first_j <= last_j, last_j + 1, high_j)

    def _checked(self, intervals: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        if missing := {"contig", "start", "end"} - set(intervals.columns):
            raise InputError(f"The intervals lack {', '.join(sorted(missing))}. Give contig, start and end.")
        origin_j = self.origins(intervals)
        start_j, end_j = (pd.to_numeric(intervals[name], errors="coerce").to_numpy(float) for name in ("start", "end"))
        faults = {
            "no target lies on that contig": origin_j < 0,
            "it must run from a start of 1 or more to its end": ~((start_j > 0) & (start_j <= end_j)),
        }
        for fault, bad_j in faults.items():
            for contig, start, end in intervals[bad_j][["contig", "start", "end"]].itertuples(index=False):
                raise InputError(f"Cannot genotype {contig}:{start}-{end}: {fault}.")
        start_j, end_j = (origin_j + base_j.clip(max=MAX_POSITION + 1).astype(np.int64) for base_j in (start_j, end_j))
        return start_j, end_j
