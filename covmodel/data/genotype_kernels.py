"""The loops of genotyping, for either device: what each cell says, its sums over intervals, and the best copy number.

Axis j is intervals. Axis c is the *terms* that a cell adds to an interval: its log likelihoods, then its weight and its
weighted copies, and then any totals.
"""

from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.kernels import Kernel, lanes, log, opaque, rows, scalar
from covmodel.hmm.emissions import MAX_RATIO, N_STATES, cell_logs
from covmodel.hmm.mosaics import MIN_MOSAIC_FRACTION
from covmodel.hmm.segments import PHRED

MIN_QUALITY = 10.0  # of a genotype; the same as that of a PASS call
MAX_QUALITY = 999.0  # so that it takes three digits in the VCF
NO_CALL = -1
WEIGHT = N_STATES
WEIGHTED_COPIES = N_STATES + 1
N_TERMS = N_STATES + 2
N_TOTALS = 3  # reads, expected reads at two copies, and targets, all without masked cells
# In standard deviations, with the waves. By judgement: a depth this far from normal is not called normal, although it
# would not be enough for a call among all of a sample's stretches. A single target needs one more, for its tails.
MAX_NORMAL_Z = 3.0


@Kernel
def fill_terms(
    counts_ts: Array, expected_ts: Array, dispersion_ts: Array, leak_t: Array, tail_s: Array, terms_tcs: Array
) -> None:
    """Write each cell's terms, with the totals if there is room. The weight is the precision of its copies at two."""
    n_samples = counts_ts.shape[1]
    for row in rows(counts_ts.shape[0]):
        t = opaque(row)
        leak = leak_t[t]
        per_copy = (F32(1) - leak) * F32(0.5)
        for s in lanes(n_samples):
            logs_c = cell_logs(counts_ts[t, s], expected_ts[t, s], dispersion_ts[t, s], leak, tail_s[s])
            terms_tcs[t, 0, s] = logs_c[0]
            terms_tcs[t, 1, s] = logs_c[1]
            terms_tcs[t, 2, s] = logs_c[2]
            terms_tcs[t, 3, s] = logs_c[3]
            terms_tcs[t, 4, s] = logs_c[4]
            terms_tcs[t, 5, s] = logs_c[5]
        for s in lanes(n_samples):
            per_read = F32(1) / expected_ts[t, s]
            weight = F32(counts_ts[t, s] >= 0) * per_copy / (per_read + dispersion_ts[t, s])
            terms_tcs[t, WEIGHT, s] = weight * per_copy
            terms_tcs[t, WEIGHTED_COPIES, s] = weight * (min(F32(counts_ts[t, s]) * per_read, MAX_RATIO) - leak)
        if terms_tcs.shape[1] > N_TERMS:
            for s in lanes(n_samples):
                counted = F32(counts_ts[t, s] >= 0)
                terms_tcs[t, N_TERMS, s] = F32(counts_ts[t, s]) * counted
                terms_tcs[t, N_TERMS + 1, s] = expected_ts[t, s] * counted
                terms_tcs[t, N_TERMS + 2, s] = counted


@Kernel
def sum_ranges(sums_jn: Array, terms_tn: Array, low_ji: Array, high_ji: Array) -> None:
    """Write for each interval the sum of the rows of `terms_tn` in its ranges, which lie along axis i."""
    n_lanes = sums_jn.shape[1]
    for j in rows(sums_jn.shape[0]):
        sums_n = sums_jn[j]
        for n in lanes(n_lanes):
            sums_n[n] = F32(0)
        for i in range(low_ji.shape[1]):
            for t in range(low_ji[j, i], high_ji[j, i]):
                terms_n = terms_tn[t]
                for n in lanes(n_lanes):
                    sums_n[n] += terms_n[n]


@scalar
def _rough_exp(x: Any) -> Any:
    """Return exp(min(x, 0)) to within 0.0004, at a third of the cost of `exp`.

    It is a short series for the eighth root, squared three times.
    """
    y = min(max(x, F32(-40)), F32(0)) * F32(-1 / 8)
    root = F32(1) / (F32(1) + y * (F32(1) + y * (F32(1 / 2) + y * F32(1 / 6))))
    root *= root
    root *= root
    return root * root


@Kernel
def choose_copy_numbers(
    quality_js: Array,
    cn_js: Array,
    sums_jcs: Array,
    length_j: Array,
    inflation_is: Array,
    inflation_of_j: Array,
    ploidy_rs: Array,
    region_j: Array,
) -> None:
    """Write the likeliest copy number of each interval and sample, or NO_CALL, and the quality of that choice.

    A normal genotype is taken back if its depth is plainly off, by as much as a mosaic's would be.
    """
    n_samples = quality_js.shape[1]
    for row in rows(quality_js.shape[0]):
        j = opaque(row)
        inflation_s = inflation_is[inflation_of_j[j]]
        ploidy_s = ploidy_rs[region_j[j]]
        max_z = F32(MAX_NORMAL_Z) + F32(1) / F32(max(length_j[j], 1))
        for s in lanes(n_samples):
            cn = F32(0)
            worth = F32(1) / inflation_s[s]
            best = sums_jcs[j, 0, s] * worth
            second = F32(-1e30)
            for c in range(1, N_STATES):
                likelihood = sums_jcs[j, c, s] * worth
                cn = F32(c) if likelihood > best else cn
                second = max(second, min(best, likelihood))
                best = max(best, likelihood)
            # The likelihoods of all but the best, in units of the second best. The best adds 1, which is taken off.
            others = F32(-1)
            for c in range(N_STATES):
                others += _rough_exp(sums_jcs[j, c, s] * worth - second)
            quality = F32(PHRED) * (best - second + log(F32(1) / others + _rough_exp(second - best)))
            quality_js[j, s] = min(quality, F32(MAX_QUALITY))
            cn_js[j, s] = np.int32(cn if quality >= F32(MIN_QUALITY) else F32(NO_CALL))
        for s in lanes(n_samples):
            ploidy = ploidy_s[s]
            weight = sums_jcs[j, WEIGHT, s]
            score = abs(sums_jcs[j, WEIGHTED_COPIES, s] - weight * ploidy)
            # The variance is taken to grow with the ploidy, as counting noise does.
            is_off = score * score > max_z * max_z * inflation_s[s] * weight * ploidy * F32(0.5)
            is_doubted = is_off & (score > F32(MIN_MOSAIC_FRACTION) * weight) & (F32(cn_js[j, s]) == ploidy)
            cn_js[j, s] = np.int32(NO_CALL) if is_doubted else cn_js[j, s]
            quality_js[j, s] = F32(0) if is_doubted else quality_js[j, s]
