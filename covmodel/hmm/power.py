"""The chance that the loss of one copy of a single target would have been a PASS call."""

import math

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, exp, lanes, log, rows
from covmodel.em.cells import STRAY_COPIES
from covmodel.hmm.emissions import MAX_EXPECTED, Evidence
from covmodel.hmm.forward_backward import Decoded

PASS_QUALITY = 10.0
_PASS_LOG_ODDS = F32(np.log(10 ** (PASS_QUALITY / 10) - 1))


@Kernel
def _odds(ploidy_ts: Array, before_tcs: Array, after_tcs: Array, odds_ts: Array) -> None:
    for t in rows(ploidy_ts.shape[0]):
        before_cs, after_cs, odds_s = before_tcs[t], after_tcs[t], odds_ts[t]
        for s in lanes(ploidy_ts.shape[1]):  # this loop vectorizes, and the next is for the few other cells
            odds_s[s] = before_cs[1, s] * after_cs[1, s] / (before_cs[2, s] * after_cs[2, s])
        for s in lanes(ploidy_ts.shape[1]):
            if ploidy_ts[t, s] != 2:
                normal = max(int(ploidy_ts[t, s]), 1)
                loss = before_cs[normal - 1, s] * after_cs[normal - 1, s]
                odds_s[s] = loss / (before_cs[normal, s] * after_cs[normal, s])


@Kernel
def _power(
    ploidy_ts: Array,
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    tail_s: Array,
    odds_ts: Array,
    percent_ts: Array,
) -> None:
    """On the scale of root deviances the count is about normal, and the PASS threshold solves a quadratic."""
    for t in rows(ploidy_ts.shape[0]):
        work_s = odds_ts[t]
        for s in lanes(ploidy_ts.shape[1]):
            work_s[s] = exp(F32(2) * (_PASS_LOG_ODDS - log(work_s[s])) / (tail_s[s] + F32(1))) - F32(1)
        for s in lanes(ploidy_ts.shape[1]):
            per_copy, dispersion = min(expected_ts[t, s], MAX_EXPECTED) * F32(0.5), dispersion_ts[t, s]
            ploidy, needed = max(ploidy_ts[t, s], F32(1)), work_s[s]
            normal, lost = per_copy * ploidy, per_copy * max(ploidy - F32(1), STRAY_COPIES)
            growth = log((F32(1) + dispersion * normal) / (F32(1) + dispersion * lost))
            deviance = max(F32(2) * (lost * log(lost / normal) + (lost + F32(1) / dispersion) * growth), F32(1e-6))
            slack = deviance - needed * tail_s[s]
            reach = deviance + needed * slack
            z = slack / (math.sqrt(deviance) + math.sqrt(max(reach, F32(0))))
            skew = (F32(1) + F32(2) * dispersion * lost) / math.sqrt(max(lost, F32(1)) * (F32(1) + dispersion * lost))
            work_s[s] = z + skew * F32(1 / 6) if (reach > 0) & (counts_ts[t, s] >= 0) else F32(-6)
        for s in lanes(ploidy_ts.shape[1]):
            z = min(max(work_s[s], F32(-6)), F32(6))
            percent = F32(100) / (F32(1) + exp(-z * (F32(1.5976) + F32(0.070566) * z * z)))  # the normal distribution
            percent_ts[t, s] = np.int32(percent + F32(0.5))


def deletion_power(evidence: Evidence, ploidy_ts: Array, decoded: Decoded, tail_s: np.ndarray) -> Array:
    """In percent, given the neighbouring targets as they were observed. 0 where masked."""
    xp = array_module(ploidy_ts)
    odds_ts, percent_ts = xp.empty_like(ploidy_ts), xp.empty(ploidy_ts.shape, np.int8)
    _odds(ploidy_ts, decoded.before_tcs, decoded.after_tcs, odds_ts)
    cells = evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts
    _power(ploidy_ts, *cells, xp.asarray(tail_s), odds_ts, percent_ts)
    return percent_ts
