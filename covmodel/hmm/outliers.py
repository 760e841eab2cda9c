"""Copy numbers without the HMM, for the cells that are plainly not neutral whatever their neighbours say."""

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.hmm.emissions import N_STATES, Evidence

PLAIN_SQUARE = F32(13)  # of the deviate: about where one target outweighs the HMM's prior


@Kernel
def _round_outliers(
    counts_ts: Array, expected_ts: Array, dispersion_ts: Array, ploidy_ts: Array, copies_ts: Array
) -> None:
    for t in rows(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            per_read, ploidy = F32(2) / expected_ts[t, s], ploidy_ts[t, s]
            copies = F32(counts_ts[t, s]) * per_read
            # Noise grows with the copy number, so it is taken halfway.
            middle = F32(0.5) * (copies + ploidy)
            variance = middle * (per_read + middle * dispersion_ts[t, s])
            is_plain = (copies - ploidy) * (copies - ploidy) > PLAIN_SQUARE * variance
            rounded = F32(np.int32(min(copies, F32(N_STATES - 1)) + F32(0.5)))
            copies_ts[t, s] = rounded if is_plain & (counts_ts[t, s] >= 0) else ploidy


def plain_copies(evidence: Evidence, ploidy_ts: Array) -> Array:
    copies_ts = array_module(ploidy_ts).empty_like(ploidy_ts)
    _round_outliers(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, ploidy_ts, copies_ts)
    return copies_ts
