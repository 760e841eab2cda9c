"""Summaries that merge across blocks, and quantiles that skip missing cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, bits_of, float_of, lanes, scalar

# A normal distribution's standard deviation is this many times its median absolute deviation.
MAD_TO_SD = 1.4826

# A quantile's search takes its first pivots as if the values were spread evenly. Then it halves the range of their
# keys, which ends within 32 steps whatever they are. Both are tuned for speed, and do not change the result.
MAX_GUESSES = 20
LEAST_GUESSED_SHARE = F32(0.15)
# The bits of a float32 without its sign, those of infinity, and keys beyond all numbers and beyond all usual ones.
_SIZE_BITS = 0x7FFFFFFF
_INFINITY_BITS = 0x7F800000
_NAN_KEY = 0x7FFFFFFF
_HUGE_KEY = 0x7E000000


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


def row_quantile(values: Array, quantile: float = 0.5, *, of_sizes: bool = False) -> Array:
    """Return a quantile of each row as float32, interpolated linearly. NaN is skipped, and a row of nothing gives 0.

    With `of_sizes` it is that of the absolute values.
    """
    xp = array_module(values)
    quantile_t = xp.zeros(len(values), F32)
    if values.size:
        bits_ts = xp.ascontiguousarray(values, F32).view(np.int32)
        kept_bits = np.int32(_SIZE_BITS if of_sizes else -1)
        _select(quantile_t, bits_ts, np.float64(quantile), kept_bits, xp.empty_like(bits_ts))
    return quantile_t


@scalar
def _in_order(bits: Any) -> Any:
    """Turn a float32's bits into a key, a whole number that sorts as the float does. It turns a key back too."""
    return np.int32(bits ^ ((bits >> 31) & _SIZE_BITS))


@Kernel
def _select(quantile_t: Array, bits_ts: Array, quantile: Any, kept_bits: Any, key_ts: Array) -> None:
    """Fill `quantile_t` without sorting. It looks for a pivot with just the right number of values up to it.

    The search counts keys, since loops over whole numbers vectorize, and may meet NaN and infinity.
    """
    width = bits_ts.shape[1]
    for t in lanes(bits_ts.shape[0]):
        bits_s = bits_ts[t]
        key_s = key_ts[t]
        n_known = np.int32(0)
        low = np.int32(_NAN_KEY)
        high = np.int32(-_NAN_KEY)
        for s in range(width):
            is_known = np.int32(bits_s[s] & _SIZE_BITS) <= _INFINITY_BITS
            key = _in_order(np.int32(bits_s[s] & kept_bits)) if is_known else np.int32(_NAN_KEY)
            key_s[s] = key
            n_known = np.int32(n_known + is_known)
            low = min(low, key)
            high = max(high, key if is_known else np.int32(-_NAN_KEY))
        place = quantile * (n_known - 1)
        n_wanted = np.int32(place) + 1

        # The wanted key lies from `low` to `high`, and `n_to_high` keys are at most `high`.
        n_below_low = np.int32(0)
        n_to_high = n_known
        step = 0
        while n_to_high > n_wanted and low < high:
            pivot = np.int32((np.int64(low) + np.int64(high)) >> 1)
            if step < MAX_GUESSES and max(-np.int64(low), np.int64(high)) < _HUGE_KEY:
                share = F32(n_wanted - n_below_low) / F32(n_to_high - n_below_low)
                share = min(max(share, LEAST_GUESSED_SHARE), F32(1) - LEAST_GUESSED_SHARE)
                guess = float_of(_in_order(low)) * (F32(1) - share) + float_of(_in_order(high)) * share
                pivot = min(max(_in_order(bits_of(guess)), low), np.int32(high - 1))
            n_to_pivot = np.int32(0)
            for s in range(width):
                n_to_pivot = np.int32(n_to_pivot + (key_s[s] <= pivot))
            if n_to_pivot >= n_wanted:
                high = pivot
                n_to_high = n_to_pivot
            else:
                low = np.int32(pivot + 1)
                n_below_low = n_to_pivot
            step += 1

        below = np.int32(-_NAN_KEY)
        above = np.int32(_NAN_KEY)
        for s in range(width):
            below = max(below, key_s[s] if key_s[s] <= high else np.int32(-_NAN_KEY))
            above = min(above, key_s[s] if key_s[s] > high else np.int32(_NAN_KEY))
        if n_known > 0:
            fraction = F32(place - (n_wanted - 1))
            found = float_of(_in_order(below))
            if n_to_high == n_wanted and fraction > 0:
                # Both products are exact in float64, so it does not matter whether a device fuses one with the sum.
                found = F32(
                    np.float64(found) * np.float64(F32(1) - fraction)
                    + np.float64(float_of(_in_order(above))) * np.float64(fraction)
                )
            quantile_t[t] = found
