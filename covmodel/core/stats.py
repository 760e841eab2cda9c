"""Summaries that merge across blocks, and medians that skip missing cells."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns
from covmodel.core.device import array_module, is_on_gpu, to_host
from covmodel.core.kernels import bits_of, compiled, float_of, scalar

MAD_TO_SD = 1.4826
_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000  # bits of a float32


@compiled
def _add_moments(
    counts_ts: np.ndarray, rows: np.ndarray, count_s: np.ndarray, mean_s: np.ndarray, squares_s: np.ndarray
) -> None:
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
    """Running count, mean and sum of squared deviations."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, counts_ts: np.ndarray, chosen_t: np.ndarray) -> Self:
        """Of each sample's counts at the chosen targets. A negative count is missing."""
        sums = np.zeros((3, counts_ts.shape[1]))
        _add_moments(counts_ts, np.flatnonzero(chosen_t), *sums)
        return cls(*sums)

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


@scalar
def _ordered(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.int32(bits ^ ((bits >> 31) & _MAGNITUDE))


@scalar
def _around(key_s: np.ndarray, middle: Any) -> Any:
    """The greatest key that is at most `middle`, and the least that is more."""
    below, above = first, last = np.int32(-_MAGNITUDE), np.int32(_MAGNITUDE)
    for s in range(len(key_s)):
        below = max(below, key_s[s] if key_s[s] <= middle else first)
        above = min(above, key_s[s] if key_s[s] > middle else last)
    return below, above


@compiled
def _select(bits_ts: np.ndarray, quantile: float, key_s: np.ndarray, found_t: np.ndarray) -> None:
    """Bisects on the value. Counting vectorizes, and a dozen counts cost a third of a sort."""
    last = np.int32(_MAGNITUDE)
    for t in range(len(bits_ts)):
        bits_s, n, low, high = bits_ts[t], np.int32(0), last, np.int32(-_MAGNITUDE)
        for s in range(len(key_s)):
            key, known = _ordered(bits_s[s]), np.int32(bits_s[s] & _MAGNITUDE) <= np.int32(_INFINITY)
            key_s[s] = key if known else last
            n, low = np.int32(n + known), min(low, key if known else last)
            high = max(high, key if known else np.int32(-_MAGNITUDE))
        if n == 0:
            found_t[t] = 0
            continue
        place = quantile * (n - 1)
        # `under` keys are less than `low`, and `upto` are at most `high`. Stop at exactly `rank`, or at a tie.
        rank, under, upto = int(place) + 1, np.int32(0), n
        while upto > rank and low < high:
            middle = _ordered(bits_of(F32(0.5) * float_of(_ordered(low)) + F32(0.5) * float_of(_ordered(high))))
            middle, count = np.int32(max(min(middle, high - 1), low)), np.int32(0)
            for s in range(len(key_s)):
                count = np.int32(count + (key_s[s] <= middle))
            # Across an empty half, go straight to the next key. Ties would else take up to 150 halvings.
            if count < rank:
                low, under = _around(key_s, middle)[1] if count == under else np.int32(middle + 1), count
            else:
                high, upto = _around(key_s, middle)[0] if count == upto else middle, count
        below, above = _around(key_s, high)
        found_t[t] = float_of(_ordered(below))
        if upto == rank and rank < n:
            found_t[t] += (float_of(_ordered(above)) - found_t[t]) * F32(place - int(place))


def row_quantile(values: Array, quantile: float = 0.5) -> Array:
    """Of each row's values that are not NaN, or 0 where there is none, as float32."""
    if not is_on_gpu(values):
        found_t = np.empty(len(values), F32)
        _select(
            np.ascontiguousarray(values, F32).view(np.int32),
            float(quantile),
            np.empty(values.shape[1], np.int32),
            found_t,
        )
        return found_t
    xp = array_module(values)
    ordered = xp.sort(values, axis=1)
    place = quantile * xp.maximum(values.shape[1] - xp.isnan(values).sum(axis=1) - 1, 0)
    row, below = xp.arange(len(values)), place.astype(np.int64)
    low, high = ordered[row, below], ordered[row, xp.ceil(place).astype(np.int64)]
    return xp.nan_to_num(low + (high - low) * (place - below).astype(values.dtype))
