"""The chance that the loss of one copy of a single target would have been a PASS call."""

import math
from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, bits_of, lanes, opaque, rows, scalar
from covmodel.em.cells import STRAY_COPIES
from covmodel.hmm.emissions import MAX_EXPECTED, Evidence

# The least quality of a PASS call. By judgement: at most one chance in ten that all its targets are neutral.
PASS_QUALITY = 10.0
# Derived: the log odds of a loss against no loss at that quality.
PASS_LOG_ODDS = F32(np.log(10 ** (PASS_QUALITY / 10) - 1))
# This many standard deviations round to a power of 0% or 100%.
MAX_POWER_DEVIATE = F32(2.6)
_MANTISSA_UNIT = F32(2**-23)  # what the last bit of a float32 is worth


def deletion_power(evidence: Evidence, ploidy_ts: Array, odds_ts: Array, tail_s: np.ndarray) -> Array:
    """Return each cell's power in whole percent, given its neighbours as they were observed. A masked cell has 0.

    The neighbours give prior odds of the loss. A count passes if its likelihood ratio raises them to PASS_LOG_ODDS.
    With the emissions of covmodel.hmm.emissions, that needs

        (tail + deviance if neutral) / (tail + deviance if lost) >= 1 + needed
        needed = exp(2 * (PASS_LOG_ODDS - log(odds)) / (tail + 1)) - 1

    On the scale of root deviances, the count of a deletion is close to a standard normal z, and the neutral mean lies
    at sqrt(separation). The two deviances are z^2 and (sqrt(separation) - z)^2, so the threshold solves a quadratic:

        slack = separation - needed * tail
        threshold = slack / (sqrt(separation) + sqrt(separation + needed * slack))
        power = Phi(threshold + skewness / 6)

    Phi is the normal distribution function. The mean of a root deviance is about -skewness / 6. The two root
    deviances do not change at quite the same rate, so the power errs towards 50%, by several points where it is low.
    So the logs, the exponential and Phi need only be good to a fraction of a point, and cheap forms stand in for them.
    `odds_ts` is overwritten.
    """
    xp = array_module(ploidy_ts)
    percent_ts = xp.empty(ploidy_ts.shape, np.int8)
    _fill_power(
        ploidy_ts,
        evidence.counts_ts,
        evidence.expected_ts,
        evidence.dispersion_ts,
        evidence.leak_t,
        xp.asarray(tail_s),
        xp.asarray(2 / (tail_s + 1)),
        odds_ts,
        percent_ts,
    )
    return percent_ts


@scalar
def _rough_log(x: Any) -> Any:
    """Return the natural logarithm to within 0.001. The bits of a float32 are its log to base 2, but for a curve."""
    bits = bits_of(x)
    mantissa = F32(np.int32(bits & 0x7FFFFF)) * _MANTISSA_UNIT
    curve = mantissa * (F32(1) - mantissa) * (F32(0.42086) - F32(0.15639) * mantissa)
    return (F32(bits) * _MANTISSA_UNIT - F32(127) + curve) * F32(0.693147)


@scalar
def _rough_exp(x: Any) -> Any:
    """Return e to the power of x, to within 0.3% from -6 to 8. It is a short series, squared four times."""
    y = max(x * F32(1 / 16), F32(-1.5))
    root = F32(1) + y * (F32(1) + y * (F32(1 / 2) + y * (F32(1 / 6) + y * F32(1 / 24))))
    root *= root
    root *= root
    root *= root
    return root * root


@scalar
def _deviance(count: Any, mean: Any, dispersion: Any) -> Any:
    """Return the negative binomial deviance of a positive count, from the logarithmic mean L(x, y):

        deviance / 2 = (mean - count) * (1 / L(a, b) - count / L(count * b, mean * a))
        a = 1 + dispersion * count
        b = 1 + dispersion * mean

    With the geometric mean G and the arithmetic mean A, L is close to (2 G + A) / 3, and closer still to
    G (37 G + 23 A) / (57 G + 3 A). Only the first term needs that, when the count is a small part of the mean.
    """
    a = F32(1) + dispersion * count
    b = F32(1) + dispersion * mean
    geometric = math.sqrt(a * b)
    arithmetic = F32(0.5) * (a + b)
    over = F32(57) * geometric + F32(3) * arithmetic
    under = geometric * (F32(37) * geometric + F32(23) * arithmetic)
    second_mean = F32(2 / 3) * geometric * math.sqrt(count * mean) + F32(1 / 6) * (count * b + mean * a)
    return F32(2) * (mean - count) * (over * second_mean - count * under) / (under * second_mean)


@scalar
def _skewness(mean: Any, dispersion: Any) -> Any:
    """Return the skewness of a negative binomial count. It is held down for a mean under one read."""
    return (F32(1) + F32(2) * dispersion * mean) / math.sqrt(max(mean, F32(1)) * (F32(1) + dispersion * mean))


@scalar
def _normal_percent(z: Any) -> Any:
    """Return 100 * Phi(z), by a polynomial that is within 0.01 of it up to MAX_POWER_DEVIATE."""
    square = z * z
    tail = F32(0.88939863) + square * (F32(-0.07557425) + square * F32(0.002901723))
    return F32(50) + z * (F32(39.858341) + square * (F32(-6.5326368) + square * tail))


@Kernel
def _fill_power(
    ploidy_ts: Array,
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    leak_t: Array,
    tail_s: Array,
    exponent_s: Array,
    odds_ts: Array,
    percent_ts: Array,
) -> None:
    """Fill `percent_ts`, for `deletion_power`. `exponent_s` is 2 / (tail + 1)."""
    # Short loops let the CPU overlap the latency of one cell's roots with the next cell's.
    for row in rows(ploidy_ts.shape[0]):
        t = opaque(row)
        row_s = odds_ts[t]  # holds the odds, then `needed`, then the argument of Phi
        leak = leak_t[t]
        per_copy = (F32(1) - leak) * F32(0.5)
        for s in lanes(ploidy_ts.shape[1]):
            row_s[s] = _rough_exp(exponent_s[s] * (PASS_LOG_ODDS - _rough_log(row_s[s]))) - F32(1)
        for s in lanes(ploidy_ts.shape[1]):
            expected = min(expected_ts[t, s], MAX_EXPECTED)
            dispersion = dispersion_ts[t, s]
            ploidy = max(ploidy_ts[t, s], F32(1))
            needed = row_s[s]
            neutral_mean = expected * (leak + per_copy * ploidy)
            lost_mean = expected * (leak + per_copy * max(ploidy - F32(1), STRAY_COPIES))
            separation = max(_deviance(lost_mean, neutral_mean, dispersion), F32(1e-6))
            slack = separation - needed * tail_s[s]
            discriminant = separation + needed * slack
            threshold = slack / (math.sqrt(separation) + math.sqrt(max(discriminant, F32(0))))
            skewness = _skewness(lost_mean, dispersion)
            can_pass = (discriminant > 0) & (counts_ts[t, s] >= 0)
            row_s[s] = threshold + skewness * F32(1 / 6) if can_pass else -MAX_POWER_DEVIATE
        for s in lanes(ploidy_ts.shape[1]):
            z = min(max(row_s[s], -MAX_POWER_DEVIATE), MAX_POWER_DEVIATE)
            percent_ts[t, s] = np.int32(_normal_percent(z) + F32(0.5))
