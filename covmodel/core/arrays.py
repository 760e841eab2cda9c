"""Array types, and operations on dataclasses whose fields are arrays.

A name's suffix lists its axes: t target, s sample, k factor, p bias and factors, b covariate, c copy number.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, Self, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array
F32 = np.float32


class Sized:
    """Base of records that count their arrays in their size.

    Dask asks for a result's size when it chooses between moving the result and moving a task to it.
    """

    def __sizeof__(self) -> int:
        return sum(getattr(value, "nbytes", None) or sys.getsizeof(value) for value in vars(self).values())


class Columns(Sized):
    """Base of dataclasses whose fields share their first axis, like the columns of a table. A field may be None."""

    def apply(self, function: Callable[[Array], Array]) -> Self:
        """Return a copy in which each column has been passed through `function`."""
        columns = {name: function(column) for name, column in self._columns().items()}
        return _with_fields(self, columns)

    def __getitem__(self, index: Any) -> Self:
        """Return the rows that `index` selects."""
        return self.apply(lambda column: column[index])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all parts, in order."""
        columns = {}
        for name, first in parts[0]._columns().items():
            join = first.join if isinstance(first, Columns) else np.concatenate
            columns[name] = join([getattr(part, name) for part in parts])
        return _with_fields(parts[0], columns)

    def _columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None}


class Sums(Sized):
    """Base of dataclasses of sums over targets. The sums of disjoint blocks can be added."""

    def __add__(self, other: Self) -> Self:
        totals = {name: getattr(self, name) + getattr(other, name) for name in _field_names(self)}
        return _with_fields(self, totals)


def _field_names(record: Any) -> list[str]:
    return [field.name for field in fields(record)]


def _with_fields(record: Any, values: dict[str, Any]) -> Any:
    return replace(record, **values)


def spans(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the whole numbers from each start up to its stop, joined into one array.

    The starts [2, 7] and the stops [4, 10] give [2, 3, 7, 8, 9].
    """
    lengths = stops - starts
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)


def stretches(opens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and stops of the stretches in a sequence, given which elements open one.

    The first element always opens a stretch. So [False, False, True] gives the starts [0, 2] and the stops [2, 3].
    """
    is_first = np.arange(len(opens)) == 0
    starts = np.flatnonzero(opens | is_first)
    borders = np.append(starts, len(opens))
    return starts, borders[1:]


def changes(*keys: np.ndarray) -> np.ndarray:
    """Return whether each element differs from the one before it in any key. The first element always does."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed
