"""Which intervals overlap. All coordinates are 1-based and inclusive.

Contigs are laid end to end on one axis, so that a place in the genome is a single number.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covmodel.core.arrays import spans
from covmodel.genome.contigs import canonical_contig

CONTIG_SHIFT = 32  # bits that a position takes on the axis; the contig's number stands above them


def contig_origins(contig_number: np.ndarray) -> np.ndarray:
    """Return the place on the axis just before the first base of each numbered contig."""
    return contig_number.astype(np.int64) << CONTIG_SHIFT


class IntervalIndex:
    """Intervals on the axis, sorted once so that those which overlap a query are found by bisection."""

    def __init__(self, start_j: np.ndarray, end_j: np.ndarray) -> None:
        self._order = np.argsort(start_j, kind="stable")
        self._start_j = start_j[self._order]
        self._end_j = end_j[self._order]
        # Ends are not sorted where intervals nest, but the furthest end so far is.
        self._reach_j = np.maximum.accumulate(self._end_j)

    def ranges(self, start_i: np.ndarray, end_i: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each query, the range of sorted intervals that holds all that overlap it.

        The first of a range overlaps the query. A later one may end before the query starts.
        """
        low_i = np.searchsorted(self._reach_j, start_i)
        high_i = np.searchsorted(self._start_j, end_i, side="right")
        return low_i, np.maximum(low_i, high_i)

    def touches(self, start_i: np.ndarray, end_i: np.ndarray) -> np.ndarray:
        """Tell for each query whether it shares a base with any interval."""
        low_i, high_i = self.ranges(start_i, end_i)
        return high_i > low_i

    def pairs(self, start_i: np.ndarray, end_i: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions of each query and interval that share a base, by query and then in genome order."""
        low_i, high_i = self.ranges(start_i, end_i)
        query = np.repeat(np.arange(len(start_i)), high_i - low_i)
        candidate = spans(low_i, high_i)
        reaches = self._end_j[candidate] >= start_i[query]
        return query[reaches], self._order[candidate[reaches]]


def overlaps(left: pd.DataFrame, right: pd.DataFrame, same: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in `left` and in `right` of all pairs of rows that share a base.

    Both tables have `contig`, `start` and `end`. A pair must also agree in the columns `same`, such as the sample.
    Pairs come in the order of `left`, and then of the genome.
    """
    numbers: dict[str, int] = {}
    group_n = np.concatenate([_contig_numbers(table["contig"], numbers) for table in (left, right)])
    for column in same:
        value_n, values = pd.factorize(np.concatenate([left[column].to_numpy(object), right[column].to_numpy(object)]))
        group_n = pd.factorize(group_n * len(values) + value_n)[0]
    origin_i, origin_j = np.split(contig_origins(group_n), [len(left)])
    index = IntervalIndex(origin_j + right["start"].to_numpy(np.int64), origin_j + right["end"].to_numpy(np.int64))
    return index.pairs(origin_i + left["start"].to_numpy(np.int64), origin_i + left["end"].to_numpy(np.int64))


def _contig_numbers(contigs: pd.Series, numbers: dict[str, int]) -> np.ndarray:
    """Return each row's number in `numbers`, to which contigs are added as they are met."""
    spelling_n, spellings = pd.factorize(contigs, use_na_sentinel=False)
    found = [numbers.setdefault(canonical_contig(str(name)), len(numbers)) for name in spellings]
    return np.array(found, np.int64)[spelling_n]
