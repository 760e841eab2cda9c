"""A cheap look, in every sweep, for targets that may hold a common CNV. Left alone, the model takes one for noise."""

from covmodel.blocks.block import tiles
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.em.params import Priors, SampleParams, TargetParams
from covmodel.hmm.emissions import Evidence

# All of these are tuned. A copy ratio further than FAR from 1 counts as a carrier. A noisy target has such ratios too,
# but more of them between NEAR and FAR, so those count against it.
NEAR = F32(0.2)
FAR = F32(0.35)
SHOULDER_WEIGHT = F32(0.3)
MIN_CARRIERS = 2.1
MIN_CARRIER_SHARE = 0.03
# A target is suspect without clear carriers if its variance passes the typical one by this much, and by this share.
MIN_EXCESS = 0.025
MIN_EXCESS_SHARE = 0.8
ONE_CARRIER = 0.25  # derived: what one carrier adds to the sum of squares


def suspect_targets(
    evidence: Evidence, ploidy_ts: Array, params: TargetParams, samples: SampleParams, priors: Priors
) -> Array:
    """Tell which targets vary far beyond the typical noise, or have more outliers than a noisy one's tails hold."""
    xp = array_module(ploidy_ts)
    trains_s = xp.asarray(samples.trains_s)
    sums_4t = xp.empty((4, len(ploidy_ts)), F32)
    for tile in tiles(ploidy_ts, least=1):
        terms_4ts = xp.empty((4, *ploidy_ts[tile].shape), F32)
        terms = (terms_4ts[i] for i in range(4))
        _fill_terms(evidence.counts_ts[tile], evidence.expected_ts[tile], ploidy_ts[tile], *terms)
        sums_4t[:, tile] = (terms_4ts.reshape(-1, len(trains_s)) @ trains_s).reshape(4, -1)

    n_t = xp.maximum(sums_4t[3], 1)
    typical_t = sums_4t[0] / n_t + priors.typical_noise(params.coefficient_tp[:, 0])
    excess_t = (sums_4t[1] - ONE_CARRIER) / n_t - typical_t
    has_carriers_t = (sums_4t[2] >= xp.maximum(MIN_CARRIERS, MIN_CARRIER_SHARE * n_t)) & (excess_t > typical_t / 4)
    return has_carriers_t | (excess_t > xp.maximum(MIN_EXCESS, MIN_EXCESS_SHARE * typical_t))


@Kernel
def _fill_terms(
    counts_ts: Array,
    expected_ts: Array,
    ploidy_ts: Array,
    counting_ts: Array,
    square_ts: Array,
    carrier_ts: Array,
    counted_ts: Array,
) -> None:
    """Fill the last four arrays with what each cell adds to its target's sums."""
    for t in rows(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            counting = F32(2) / (expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)))
            distance = min(abs(F32(counts_ts[t, s]) * counting - F32(1)), F32(1))
            counted = F32(counts_ts[t, s] >= 0)
            is_shoulder = (distance > NEAR) & (distance <= FAR)
            counted_ts[t, s] = counted
            counting_ts[t, s] = counting * counted
            square_ts[t, s] = distance * distance * counted
            carrier_ts[t, s] = (F32(distance > FAR) - SHOULDER_WEIGHT * F32(is_shoulder)) * counted
