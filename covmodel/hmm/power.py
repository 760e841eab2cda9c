"""The chance that the loss of one copy of a single target would have been a PASS call."""

import math
from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, log, rows, scalar
from covmodel.em.cells import STRAY_COPIES
from covmodel.hmm.emissions import MAX_EXPECTED, Evidence

# The least quality of a PASS call. By judgement: at most one chance in ten that all its targets are neutral.
PASS_QUALITY = 10.0
# Derived: the log odds of a loss against no loss at that quality.
PASS_LOG_ODDS = F32(np.log(10 ** (PASS_QUALITY / 10) - 1))
# This many standard deviations round to a power of 0% or 100%.
MAX_POWER_DEVIATE = F32(6)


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
        odds_ts,
        percent_ts,
    )
    return percent_ts


@scalar
def _deviance(count: Any, mean: Any, dispersion: Any) -> Any:
    """Return the negative binomial deviance of a positive count."""
    growth = log((F32(1) + dispersion * mean) / (F32(1) + dispersion * count))
    return F32(2) * (count * log(count / mean) + (count + F32(1) / dispersion) * growth)


@scalar
def _skewness(mean: Any, dispersion: Any) -> Any:
    """Return the skewness of a negative binomial count. It is held down for a mean under one read."""
    return (F32(1) + F32(2) * dispersion * mean) / math.sqrt(max(mean, F32(1)) * (F32(1) + dispersion * mean))


@scalar
def _normal_percent(z: Any) -> Any:
    """Return 100 * Phi(z), by a logistic function of a cubic that is within 0.02 of it."""
    return F32(100) / (F32(1) + exp(-z * (F32(1.5976) + F32(0.070566) * z * z)))


@Kernel
def _fill_power(
    ploidy_ts: Array,
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    leak_t: Array,
    tail_s: Array,
    odds_ts: Array,
    percent_ts: Array,
) -> None:
    """Fill `percent_ts`, for `deletion_power`. `odds_ts` is overwritten."""
    for t in rows(ploidy_ts.shape[0]):
        row_s = odds_ts[t]  # holds the odds, then `needed`, then the argument of Phi
        leak = leak_t[t]
        for s in lanes(ploidy_ts.shape[1]):
            row_s[s] = exp(F32(2) * (PASS_LOG_ODDS - log(row_s[s])) / (tail_s[s] + F32(1))) - F32(1)
        for s in lanes(ploidy_ts.shape[1]):
            expected = min(expected_ts[t, s], MAX_EXPECTED)
            leaked = expected * leak
            reads_per_copy = (expected - leaked) * F32(0.5)
            dispersion = dispersion_ts[t, s]
            ploidy = max(ploidy_ts[t, s], F32(1))
            needed = row_s[s]
            neutral_mean = leaked + reads_per_copy * ploidy
            lost_mean = leaked + reads_per_copy * max(ploidy - F32(1), STRAY_COPIES)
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
