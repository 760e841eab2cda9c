"""Summaries that merge across blocks, and quantiles that skip missing cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import compiled

# A normal distribution's standard deviation is this many times its median absolute deviation.
MAD_TO_SD = 1.4826


@compiled
def _add_moments(
    counts_ts: np.ndarray, rows: np.ndarray, count_s: np.ndarray, mean_s: np.ndarray, squares_s: np.ndarray
) -> None:
    """Fill three arrays of zeros with each sample's moments: the means in one pass, and the deviations in another."""
    for t in rows:
        row_s = counts_ts[t]
        for s in range(len(row_s)):
            count_s[s] += 1.0 if row_s[s] >= 0 else 0.0
            mean_s[s] += max(np.float64(row_s[s]), 0.0)
    for s in range(len(mean_s)):
        mean_s[s] /= max(count_s[s], 1.0)
    for t in rows:
        row_s = counts_ts[t]
        for s in range(len(row_s)):
            deviation = row_s[s] - mean_s[s]
            squares_s[s] += deviation * deviation if row_s[s] >= 0 else 0.0


@dataclass(frozen=True)
class Moments(Columns):
    """Each sample's number of values, their mean, and the sum of their squared deviations from it."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, counts_ts: np.ndarray, chosen_t: np.ndarray) -> Self:
        """Return the moments of each sample's counts at the chosen targets. A negative count is missing."""
        count_s, mean_s, squares_s = np.zeros((3, counts_ts.shape[1]))
        _add_moments(counts_ts, np.flatnonzero(chosen_t), count_s, mean_s, squares_s)
        return cls(count=count_s, mean=mean_s, squares=squares_s)

    def __add__(self, other: Self) -> Self:
        """Return the moments of both sets of values together, by Chan's formula."""
        count = self.count + other.count
        shift = other.mean - self.mean
        others_share = other.count / np.maximum(count, 1)
        return type(self)(
            count=count,
            mean=self.mean + shift * others_share,
            squares=self.squares + other.squares + shift**2 * self.count * others_share,
        )

    @property
    def variance(self) -> np.ndarray:
        """The unbiased estimate of each sample's variance."""
        return self.squares / np.maximum(self.count - 1, 1)


@dataclass(frozen=True)
class Bins:
    """Equal bins for histograms, which add across blocks. Values beyond the ends fall in the outer bins."""

    low: float
    high: float
    count: int

    @property
    def width(self) -> float:
        """The width of one bin."""
        return (self.high - self.low) / self.count

    @property
    def centres(self) -> np.ndarray:
        """The middle of each bin."""
        return self.low + self.width * (np.arange(self.count) + 0.5)

    def index(self, values: Array) -> Array:
        """Return the bin of each value."""
        return ((values - self.low) / self.width).clip(0, self.count - 1).astype(np.int64)

    def histogram(self, values: Array, groups: Array, n_groups: int, weights: Array = None) -> np.ndarray:
        """Return a histogram on the host, with one row for each group. `groups` gives each value's row."""
        flat_index = (groups * self.count + self.index(values)).ravel()
        if not flat_index.size:
            return np.zeros((n_groups, self.count), np.int64)
        if weights is not None:
            weights = weights.ravel()
        totals = array_module(values).bincount(flat_index, weights, n_groups * self.count)
        return to_host(totals).reshape(n_groups, -1)

    def median(self, histogram: np.ndarray) -> np.ndarray:
        """Return the median of each row of a histogram, interpolated within its bin."""
        cumulative = histogram.cumsum(axis=1)
        half = cumulative[:, -1:] / 2
        index = (cumulative < half).sum(axis=1, keepdims=True)
        in_bin = np.take_along_axis(histogram, index, 1)
        up_to_bins_end = np.take_along_axis(cumulative, index, 1)
        share_above_median = (up_to_bins_end - half) / np.maximum(in_bin, 1)
        median = self.low + self.width * (index + 1 - share_above_median)
        return median[:, 0]


def row_quantile(values: Array, quantile: float = 0.5) -> Array:
    """Return a quantile of each row as float32, interpolated linearly. NaN is skipped, and a row of nothing gives 0."""
    xp = array_module(values)
    n_rows, width = values.shape
    if not values.size:
        return xp.zeros(n_rows, F32)
    ordered = values.astype(F32, order="C")
    ordered.sort(axis=1)  # NaN goes last

    n_known = xp.full(n_rows, width)
    has_gaps = xp.isnan(ordered[:, -1])
    n_known[has_gaps] -= xp.isnan(ordered[has_gaps]).sum(axis=1)
    last = xp.maximum(n_known - 1, 0)

    place = float(quantile) * last
    rank = place.astype(np.int64)
    row = xp.arange(n_rows)
    below = ordered[row, rank]
    above = ordered[row, xp.minimum(rank + 1, last)]
    fraction = (place - rank).astype(F32)
    with np.errstate(invalid="ignore"):  # infinities have no difference
        # The product is exact in float64, so the result does not depend on whether a device can fuse it with the sum.
        between = below + (above - below).astype(np.float64) * fraction
    found = xp.where(above == below, below, between.astype(F32))
    return xp.where(n_known > 0, found, F32(0))
