"""Which targets may lie in a common CNV, and which stretches of them have the same carriers."""

import numpy as np

from covmodel.blocks.block import tiles
from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, rows
from covmodel.em.params import Priors, SampleParams, TargetParams
from covmodel.hmm.emissions import Evidence

# Distances of a copy ratio from 1. By judgement: a carrier lies near 0.5. Noise that reaches so far also fills the
# shoulder before it, so each cell there counts against the carriers.
CARRIER_DISTANCE = F32(0.35)
SHOULDER_DISTANCE = F32(0.2)
SHOULDER_WEIGHT = F32(0.3)
# By judgement: a CNV with fewer carriers than either of these is rare, and the HMM finds it unaided.
MIN_COMMON_CARRIERS = 2.1
MIN_CARRIER_SHARE = 0.03
# Derived: the squared distance of one carrier, which any target may have.
ONE_CARRIER_SQUARE = 0.25
# By judgement: a target without clear carriers is suspect if its variance exceeds the typical one by both of these.
MIN_EXCESS_VARIANCE = 0.025
MIN_EXCESS_SHARE = 0.8
# By judgement: a target with clear carriers needs only this share.
MIN_EXCESS_SHARE_WITH_CARRIERS = 0.25

# Derived: the ratio of five copies, the HMM's last state.
MAX_LINKED_RATIO = 2.5
# By judgement: a target has a stretch's carriers if its slope on their profile is nearer to 1 than to 0 or far above.
MIN_LINKED_SLOPE = 0.55
MAX_LINKED_SLOPE = 1.8
# By judgement: a target has a say if a slope of 1 lies four standard errors from 0.
MIN_SLOPE_PRECISION = 16
# By judgement: a stretch may pass over this many adjacent targets that have no say.
MAX_SKIPPED = 2


def suspect_targets(
    evidence: Evidence, ploidy_ts: Array, params: TargetParams, samples: SampleParams, priors: Priors
) -> Array:
    """Return which targets vary far beyond typical noise, or have more outliers than a noisy target's tails hold."""
    xp = array_module(ploidy_ts)
    trains_s = xp.asarray(samples.trains_s)
    sums_4t = xp.empty((4, len(ploidy_ts)), F32)
    for tile in tiles(ploidy_ts, least=1):
        terms_4ts = xp.empty((4, *ploidy_ts[tile].shape), F32)
        _fill_terms(evidence.counts_ts[tile], evidence.expected_ts[tile], ploidy_ts[tile], *terms_4ts)
        sums_4t[:, tile] = (terms_4ts.reshape(-1, len(trains_s)) @ trains_s).reshape(4, -1)
    counting_t, square_t, carriers_t, counted_t = sums_4t

    n_t = xp.maximum(counted_t, 1)
    typical_t = counting_t / n_t + priors.typical_noise(params.coefficient_tp[:, 0])
    excess_t = (square_t - ONE_CARRIER_SQUARE) / n_t - typical_t
    has_carriers_t = carriers_t >= xp.maximum(MIN_COMMON_CARRIERS, MIN_CARRIER_SHARE * n_t)
    varies_t = excess_t > MIN_EXCESS_SHARE_WITH_CARRIERS * typical_t
    varies_greatly_t = excess_t > xp.maximum(MIN_EXCESS_VARIANCE, MIN_EXCESS_SHARE * typical_t)
    return (has_carriers_t & varies_t) | varies_greatly_t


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
    """Fill in each cell's counting variance, its squared distance from 1, its vote for carriers, and 1. Masked is 0."""
    for t in rows(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            inverse_mean = F32(2) / (expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)))
            distance = min(abs(F32(counts_ts[t, s]) * inverse_mean - F32(1)), F32(1))
            is_carrier = distance > CARRIER_DISTANCE
            is_shoulder = (distance > SHOULDER_DISTANCE) & (distance <= CARRIER_DISTANCE)
            counted = F32(counts_ts[t, s] >= 0)
            counted_ts[t, s] = counted
            counting_ts[t, s] = inverse_mean * counted
            square_ts[t, s] = distance * distance * counted
            carrier_ts[t, s] = (F32(is_carrier) - SHOULDER_WEIGHT * F32(is_shoulder)) * counted


def link_targets(
    ratio_ts: np.ndarray, weight_ts: np.ndarray, seed_t: np.ndarray, linked_t: np.ndarray
) -> list[tuple[int, int]]:
    """Return the first and the stop of each stretch of targets that have the same carriers.

    A stretch grows both ways from a seed, and the seeds that vary most clearly go first. Its profile is the weighted
    mean of its targets' centred ratios. `linked_t` says whether a target may join the one before it.
    """
    counted_ts = weight_ts > 0
    n_t = counted_ts.sum(axis=1).clip(1)
    ratio_ts = np.minimum(ratio_ts, MAX_LINKED_RATIO) * counted_ts
    mean_ratio_t = (ratio_ts.sum(axis=1) / n_t).clip(1e-3)
    centred_ts = (ratio_ts / mean_ratio_t[:, None] - 1) * counted_ts
    precision_t = (weight_ts.sum(axis=1) / n_t).clip(1e-6)
    clarity_t = (centred_ts**2).sum(axis=1) / n_t * precision_t * seed_t
    seeds = np.argsort(-clarity_t, kind="stable")[: seed_t.sum()]

    is_free_t = np.ones(len(seed_t), bool)
    found = []
    for seed in seeds:
        if not is_free_t[seed]:
            continue
        total_s = centred_ts[seed] * precision_t[seed]
        precision = precision_t[seed]
        ends = []
        for step in (-1, 1):
            end = seed
            t = seed + step
            while 0 <= t < len(is_free_t) and is_free_t[t] and linked_t[max(t, t - step)]:
                profile_s = total_s / precision * counted_ts[t]
                signal = profile_s @ profile_s - n_t[t] / precision  # the profile's square, less that of its noise
                if signal * precision_t[t] < MIN_SLOPE_PRECISION:
                    if abs(t - end) > MAX_SKIPPED:
                        break
                elif MIN_LINKED_SLOPE < centred_ts[t] @ profile_s / signal < MAX_LINKED_SLOPE:
                    total_s = total_s + centred_ts[t] * precision_t[t]
                    precision = precision + precision_t[t]
                    end = t
                else:
                    break
                t += step
            ends.append(int(end))
        first, last = ends
        is_free_t[first : last + 1] = False
        found.append((first, last + 1))
    return sorted(found)
