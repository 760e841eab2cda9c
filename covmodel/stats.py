"""Summaries that merge across blocks, and medians that skip missing cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.arrays import Array, Columns
from covmodel.blocks.device import array_module, to_host

MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Moments(Columns):
    """Running count, mean and sum of squared deviations."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: Array, present: Array, axis: int) -> Self:
        xp = array_module(values)
        count = present.sum(axis)
        mean = (values * present).sum(axis, dtype=np.float64) / xp.maximum(count, 1)
        deviation = (values - xp.expand_dims(mean, axis).astype(values.dtype)) * present
        return cls(to_host(count), to_host(mean), to_host((deviation * deviation).sum(axis, dtype=np.float64)))

    def __add__(self, other: Self) -> Self:
        """Chan's formula."""
        count = self.count + other.count
        shift, share = other.mean - self.mean, other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + shift**2 * self.count * share
        return type(self)(count, self.mean + shift * share, squares)

    @property
    def variance(self) -> np.ndarray:
        return self.squares / np.maximum(self.count - 1, 1)


@dataclass(frozen=True)
class Bins:
    """Equal bins for histograms, which add across blocks. Values beyond the ends fall in the outer bins."""

    low: float
    high: float
    count: int

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.count

    @property
    def centres(self) -> np.ndarray:
        return self.low + self.width * (np.arange(self.count) + 0.5)

    def index(self, values: Array) -> Array:
        return ((values - self.low) / self.width).clip(0, self.count - 1).astype(np.int64)

    def histogram(self, values: Array, groups: Array, n_groups: int, weights: Array = None) -> np.ndarray:
        flat = (groups * self.count + self.index(values)).ravel()
        if not flat.size:
            return np.zeros((n_groups, self.count), np.int64)
        weights = None if weights is None else weights.ravel()
        return to_host(array_module(values).bincount(flat, weights, n_groups * self.count)).reshape(n_groups, -1)

    def median(self, histogram: np.ndarray) -> np.ndarray:
        """Of each row, interpolated within its bin."""
        total = histogram.cumsum(axis=1)
        half = total[:, -1:] / 2
        index = (total < half).sum(axis=1, keepdims=True)
        inside, upto = np.take_along_axis(histogram, index, 1), np.take_along_axis(total, index, 1)
        return (self.low + self.width * (index + 1 - (upto - half) / np.maximum(inside, 1)))[:, 0]


def row_quantile(values: Array, quantile: float = 0.5) -> Array:
    """Of each row's values that are not NaN, or 0 where there is none. Several times faster than `nanquantile`."""
    xp = array_module(values)
    ordered = xp.sort(values, axis=1)
    place = quantile * xp.maximum(values.shape[1] - xp.isnan(values).sum(axis=1) - 1, 0)
    row, below = xp.arange(len(values)), place.astype(np.int64)
    low, high = ordered[row, below], ordered[row, xp.ceil(place).astype(np.int64)]
    return xp.nan_to_num(low + (high - low) * (place - below).astype(values.dtype))
