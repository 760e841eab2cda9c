"""Copy numbers without the HMM, for the cells that are plainly not neutral whatever their neighbours say."""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.hmm.emissions import N_STATES, Evidence

# The square of 3.6 standard deviations. By judgement: about where one target outweighs the HMM's prior.
OUTLIER_SQUARED_DEVIATE = F32(13)


def outlier_copies(evidence: Evidence, ploidy_ts: Array) -> Array:
    """Return the nearest whole copy number for each outlying cell, and the ploidy for every other.

    Noise grows with the copy number, so it is taken halfway between the observed copies and the ploidy:

        copies = 2 * count / expected
        middle = (copies + ploidy) / 2
        variance = 2 * middle / expected + dispersion * middle^2
        is an outlier if (copies - ploidy)^2 > OUTLIER_SQUARED_DEVIATE * variance
    """
    copies_ts = array_module(ploidy_ts).empty_like(ploidy_ts)
    _round_outliers(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, ploidy_ts, copies_ts)
    return copies_ts


@Kernel
def _round_outliers(
    counts_ts: Array, expected_ts: Array, dispersion_ts: Array, ploidy_ts: Array, copies_ts: Array
) -> None:
    """Fill `copies_ts`, for `outlier_copies`."""
    for t in rows(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            copies_per_read = F32(2) / expected_ts[t, s]
            ploidy = ploidy_ts[t, s]
            copies = F32(counts_ts[t, s]) * copies_per_read
            middle = F32(0.5) * (copies + ploidy)
            variance = middle * (copies_per_read + middle * dispersion_ts[t, s])
            is_outlier = (copies - ploidy) * (copies - ploidy) > OUTLIER_SQUARED_DEVIATE * variance
            rounded = F32(np.int32(min(copies, F32(N_STATES - 1)) + F32(0.5)))
            copies_ts[t, s] = rounded if is_outlier & (counts_ts[t, s] >= 0) else ploidy
