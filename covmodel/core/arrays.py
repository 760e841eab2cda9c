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
    """Dask asks for a result's size when it chooses between moving the result and moving a task to it."""

    def __sizeof__(self) -> int:
        return sum(getattr(value, "nbytes", None) or sys.getsizeof(value) for value in vars(self).values())


class Columns(Sized):
    """Base of dataclasses whose fields share their first axis, like the columns of a table."""

    def apply(self, function: Callable[[Array], Array]) -> Self:
        this: Any = self
        return replace(this, **{name: function(column) for name, column in self._columns().items()})

    def _columns(self) -> dict[str, Any]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __getitem__(self, index: Any) -> Self:
        return self.apply(lambda column: column[index])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        first: Any = parts[0]
        names = first._columns()
        return replace(first, **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


class Sums(Sized):
    """Base of dataclasses of sums over targets. Those of disjoint blocks add."""

    def __add__(self, other: Self) -> Self:
        this: Any = self
        names = [field.name for field in fields(this)]
        return replace(this, **{name: getattr(this, name) + getattr(other, name) for name in names})


def spans(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The ranges from each start to its stop, end to end."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def stretches(opens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Starts and stops of the runs in a sequence, given which elements open one. The first always does."""
    starts = np.flatnonzero(opens | (np.arange(len(opens)) == 0))
    return starts, np.append(starts[1:], len(opens))[: len(starts)]


def changes(*keys: np.ndarray) -> np.ndarray:
    """Whether each element differs from the one before it in any key."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed
