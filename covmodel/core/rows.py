"""Sums and selections of the rows of arrays, on either device."""

import math
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows


class Rows(Columns):
    """Base of tables of which some columns may be on a GPU. Their rows are selected by an index on the host."""

    def __getitem__(self, index: Any) -> Self:
        """Return the rows that `index` selects."""
        if isinstance(index, slice):
            return self.apply(lambda column: column[index])
        # A GPU would have to report how many rows a mask picks.
        chosen = np.flatnonzero(index) if index.dtype == bool else index
        return self.apply(lambda column: _take(column, chosen))


def _take(column: Any, chosen: np.ndarray) -> Any:
    if isinstance(column, Columns):
        return column[chosen]
    return column.take(array_module(column).asarray(chosen), axis=0)


def row_sums(values: Array) -> Array:
    """Return the sums of floats along their last axis. As a product, that is quick even if the axis is short."""
    *others, width = values.shape
    ones = array_module(values).ones(width, values.dtype)
    return (values.reshape(math.prod(others), width) @ ones).reshape(others)


def stretch_sums(values_ts: Array, weight_n: np.ndarray, first_j: np.ndarray, stop_j: np.ndarray) -> Array:
    """Return the weighted sum of each stretch of rows. The weights are listed one stretch after another."""
    xp = array_module(values_ts)
    length_j = stop_j - first_j
    place_3j = np.array([first_j, length_j, np.cumsum(length_j) - length_j], np.int64)
    sum_js = xp.zeros((len(first_j), values_ts.shape[1]), F32)
    _add_stretches(sum_js, xp.ascontiguousarray(values_ts, F32), xp.asarray(weight_n, F32), xp.asarray(place_3j))
    return sum_js


@Kernel
def _add_stretches(sum_js: Array, values_ts: Array, weight_n: Array, place_3j: Array) -> None:
    """Add to the sums. `place_3j` has each stretch's first row, its length, and the place of its first weight."""
    for j in rows(sum_js.shape[0]):
        for i in range(place_3j[1, j]):
            t = place_3j[0, j] + i
            weight = weight_n[place_3j[2, j] + i]
            for s in lanes(sum_js.shape[1]):
                sum_js[j, s] += weight * values_ts[t, s]
