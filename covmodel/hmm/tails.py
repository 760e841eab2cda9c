"""The update of how heavy the tails of each sample's noise are. They decide how far one odd target can be trusted.

A `tail` is the degrees of freedom of Student's t, so a smaller one is heavier.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, exp, lanes, log, rows, tally
from covmodel.core.stats import MAD_TO_SD, Bins
from covmodel.hmm.emissions import Evidence

# By judgement: a little heavier than normal. A fit starts here, and the cohort's prior is centred here.
START_TAIL = 30.0
# The tails that are tried. By judgement: from heavy to all but normal, in steps of 19%.
TRIED_TAILS = np.geomspace(8, 128, 17)
# The scales that are tried with each. By judgement: the lowest are for samples whose waves widen their predictions.
TRIED_SCALES = np.linspace(0.3, 1.2, 46)
# Standard deviations of the priors of log(tail). By judgement: assays differ far more than the samples of one do.
COHORT_TAIL_SD = 1.0
SAMPLE_TAIL_SD = 0.3
# By judgement: cohorts of these sizes support at most these tails. See `max_tail`.
COHORT_SIZES = (2, 8, 200)
MAX_TAILS = (8, 32, 100)

# By judgement: a quarter of a standard deviation resolves the shape.
DEVIATE_BINS = Bins(0, 12, 48)
# By judgement: the median distance of a usable sample is far under 1.
DISTANCE_BINS = Bins(0, 1, 100)
_BINS_PER_DEVIATE = F32(1 / DEVIATE_BINS.width)
_BINS_PER_DISTANCE = F32(1 / DISTANCE_BINS.width)
# Weights are tallied as whole numbers, whose sum is the same in any order. By judgement: this step is fine enough.
_WHOLE_WEIGHT = F32(256)
# By judgement: counts with a lower mean are too coarse to show a tail.
MIN_TAIL_MEAN = F32(20)
# By judgement: added to a count, so that 0 has a logarithm.
TAIL_PSEUDOCOUNT = F32(0.1)


@dataclass(frozen=True)
class Misfits(Sums, Columns):
    """Histograms of how far each sample's cells lie from their leave-one-out predictions."""

    deviate_sj: np.ndarray  # in standard deviations, weighted by the chance that the cell is neutral
    distance_sj: np.ndarray  # |log(count / mean)|

    @classmethod
    def of(cls, evidence: Evidence, ploidy_ts: Array, copies_ts: Array) -> Self:
        """Tally some cells, whose posterior mean copy numbers are `copies_ts`.

        The cube root of a count is close to normal (Wilson and Hilferty). With variance = 1 / mean + dispersion:

            deviate = (3 * ((count / mean)^(1/3) - 1) + variance / 3) / sqrt(variance)
        """
        xp = array_module(ploidy_ts)
        n_samples = ploidy_ts.shape[1]
        deviate_sj = xp.zeros((n_samples, DEVIATE_BINS.count), np.int32)
        distance_sj = xp.zeros((n_samples, DISTANCE_BINS.count), np.int32)
        _tally(
            evidence.counts_ts,
            evidence.expected_ts,
            evidence.dispersion_ts,
            ploidy_ts,
            copies_ts,
            xp.empty(ploidy_ts.shape, np.int32),
            deviate_sj,
            distance_sj,
        )
        return cls(
            deviate_sj=to_host(deviate_sj).astype(F32) / _WHOLE_WEIGHT, distance_sj=to_host(distance_sj).astype(F32)
        )

    @property
    def noise_s(self) -> np.ndarray:
        """The robust standard deviation of each sample's log ratios, or NaN for a sample without data."""
        has_data_s = self.distance_sj.any(axis=1)
        return np.where(has_data_s, MAD_TO_SD * DISTANCE_BINS.median(self.distance_sj), np.nan)


def max_tail(n_samples: float) -> float:
    """Return the most degrees of freedom that a cohort of this size supports.

    Few samples leave a target's own noise unknown, which makes the tails heavy whatever the histograms show.
    """
    return float(np.interp(n_samples, COHORT_SIZES, MAX_TAILS))


def fit_tails(histogram_sj: np.ndarray, trains_s: np.ndarray, known: tuple[float, int] | None = None) -> np.ndarray:
    """Return each sample's degrees of freedom, given the histograms of its deviates.

    Each log(tail) is a posterior mean over TRIED_TAILS. The cohort's comes from all training samples together:

        log(cohort's tail) ~ Normal(log(START_TAIL), COHORT_TAIL_SD^2)
        log(tail_s) ~ Normal(log(cohort's tail), SAMPLE_TAIL_SD^2)

    `known` is a saved model's typical tail and its number of samples, which then stand for the cohort.
    """
    log_likelihood_sn = _tail_log_likelihoods(histogram_sj)
    if known:
        saved_tail, n_samples = known
        cohort_log_tail = math.log(saved_tail)
    else:
        n_samples = trains_s.sum()
        cohort_log_tail = float(_mean_log_tail(trains_s @ log_likelihood_sn, math.log(START_TAIL), COHORT_TAIL_SD))
    tail_s = np.exp(_mean_log_tail(log_likelihood_sn, cohort_log_tail, SAMPLE_TAIL_SD))
    return np.minimum(tail_s, max_tail(n_samples)).astype(F32)


def _tail_log_likelihoods(histogram_sj: np.ndarray) -> np.ndarray:
    """Return samples x TRIED_TAILS log likelihoods. Each is at its best scale, so only the shape counts."""
    scale_i1 = TRIED_SCALES[:, None]
    square_ij = (DEVIATE_BINS.centres / scale_i1) ** 2
    best_ns = []
    for tail in TRIED_TAILS:
        log_height = math.lgamma((tail + 1) / 2) - math.lgamma(tail / 2) - math.log(tail) / 2
        log_density_ij = log_height - np.log(scale_i1) - (tail + 1) / 2 * np.log1p(square_ij / tail)
        best_ns.append((histogram_sj @ log_density_ij.T).max(axis=1))
    return np.array(best_ns).T


def _mean_log_tail(log_likelihood: np.ndarray, prior_mean: float, prior_sd: float) -> np.ndarray:
    """Return the posterior mean of log(tail) under a normal prior. The last axis lists TRIED_TAILS."""
    log_tails = np.log(TRIED_TAILS)
    log_posterior = log_likelihood - ((log_tails - prior_mean) / prior_sd) ** 2 / 2
    posterior = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
    return posterior @ log_tails / posterior.sum(axis=-1)


@Kernel
def _tally(
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    ploidy_ts: Array,
    copies_ts: Array,
    scratch_ts: Array,
    deviate_sj: Array,
    distance_sj: Array,
) -> None:
    """Add to the two histograms, for `Misfits.of`."""
    last_deviate_bin = F32(deviate_sj.shape[1] - 1)
    last_distance_bin = F32(distance_sj.shape[1] - 1)
    for t in rows(counts_ts.shape[0]):
        bytes_s = scratch_ts[t]  # the weight, the bin of the deviate, and that of the distance
        # The arithmetic has a loop of its own, which vectorizes. Adding to scattered bins does not.
        for s in lanes(counts_ts.shape[1]):
            mean = expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)) * F32(0.5)
            variance = F32(1) / mean + dispersion_ts[t, s]
            log_ratio = log((max(F32(counts_ts[t, s]), F32(0)) + TAIL_PSEUDOCOUNT) / mean)
            cube_root = exp(log_ratio * F32(1 / 3))
            deviate = (F32(3) * (cube_root - F32(1)) + variance * F32(1 / 3)) / math.sqrt(variance)
            deviate_bin = np.int32(min(abs(deviate) * _BINS_PER_DEVIATE, last_deviate_bin))
            distance_bin = np.int32(min(abs(log_ratio) * _BINS_PER_DISTANCE, last_distance_bin))
            chance_neutral = max(F32(1) - abs(copies_ts[t, s] - ploidy_ts[t, s]), F32(0))
            weight = np.int32(chance_neutral * F32(mean >= MIN_TAIL_MEAN) * _WHOLE_WEIGHT + F32(0.5))
            bytes_s[s] = weight << 16 | deviate_bin << 8 | distance_bin
        for s in lanes(counts_ts.shape[1]):
            if counts_ts[t, s] >= 0:
                tally(deviate_sj, (s, bytes_s[s] >> 8 & 255), bytes_s[s] >> 16)
                tally(distance_sj, (s, bytes_s[s] & 255), 1)
