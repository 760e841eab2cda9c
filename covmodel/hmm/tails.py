"""How heavy the tails of the noise are. They decide how far a single odd target can be trusted."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Array, Columns, Sums
from covmodel.core.device import array_module, to_host
from covmodel.core.kernels import Kernel, exp, lanes, log
from covmodel.core.stats import MAD_TO_SD, Bins
from covmodel.hmm.emissions import Evidence

START_TAIL = 30.0
TAILS = np.geomspace(8, 128, 17)  # degrees of freedom of Student's t
DEVIATE_BINS = Bins(0, 12, 48)
MOST_DEGREES = ((2, 8, 200), (8, 32, 100))  # numbers of samples, and the degrees that they support
DISTANCE_BINS = Bins(0, 1, 100)
MIN_MEAN = 20  # fewer reads are too coarse to show a tail
COHORT_SPREAD, SAMPLE_SPREAD = 1.0, 0.3  # of the log of the degrees: around START_TAIL, and around the cohort's


_PER_DEVIATE, _PER_DISTANCE = F32(1 / DEVIATE_BINS.width), F32(1 / DISTANCE_BINS.width)


@Kernel
def _tally(
    counts_ts: Array,
    expected_ts: Array,
    dispersion_ts: Array,
    ploidy_ts: Array,
    copies_ts: Array,
    scratch_3s: Array,
    deviate_sj: Array,
    distance_sj: Array,
) -> None:
    deviate_s, distance_s, neutral_s = scratch_3s[0], scratch_3s[1], scratch_3s[2]
    last_deviate, last_distance = F32(deviate_sj.shape[1] - 1), F32(distance_sj.shape[1] - 1)
    for t in range(counts_ts.shape[0]):
        for s in lanes(counts_ts.shape[1]):
            mean = expected_ts[t, s] * max(ploidy_ts[t, s], F32(1)) * F32(0.5)
            variance = F32(1) / mean + dispersion_ts[t, s]
            log_ratio = log((max(F32(counts_ts[t, s]), F32(0)) + F32(0.1)) / mean)
            # The cube root of a count is close to normal (Wilson and Hilferty).
            deviate = (F32(3) * (exp(log_ratio * F32(1 / 3)) - F32(1)) + variance * F32(1 / 3)) / math.sqrt(variance)
            deviate_s[s] = min(abs(deviate) * _PER_DEVIATE, last_deviate)
            distance_s[s] = min(abs(log_ratio) * _PER_DISTANCE, last_distance)
            neutral = max(F32(1) - abs(copies_ts[t, s] - ploidy_ts[t, s]), F32(0))
            neutral_s[s] = neutral if mean >= F32(MIN_MEAN) else F32(0)
        for s in lanes(counts_ts.shape[1]):
            if counts_ts[t, s] >= 0:
                deviate_sj[s, np.uint32(deviate_s[s])] += neutral_s[s]
                distance_sj[s, np.uint32(distance_s[s])] += F32(1)


@dataclass(frozen=True)
class Misfits(Sums, Columns):
    """Histograms of how far each sample's cells lie from their leave-one-out predictions."""

    deviate_sj: np.ndarray  # in standard deviations, weighted by the chance that the cell is neutral
    distance_sj: np.ndarray  # of the log ratio

    @classmethod
    def of(cls, evidence: Evidence, ploidy_ts: Array, copies_ts: Array) -> Self:
        xp, n_samples = array_module(ploidy_ts), ploidy_ts.shape[1]
        histograms = [xp.zeros((n_samples, bins.count), F32) for bins in (DEVIATE_BINS, DISTANCE_BINS)]
        cells = evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts
        _tally(*cells, ploidy_ts, copies_ts, xp.empty((3, n_samples), F32), *histograms)
        return cls(*map(to_host, histograms))

    @property
    def noise_s(self) -> np.ndarray:
        """The robust standard deviation of the log ratios."""
        return np.where(self.distance_sj.any(axis=1), MAD_TO_SD * DISTANCE_BINS.median(self.distance_sj), np.nan)


def most_degrees(n_samples: float) -> float:
    """Few samples leave a target's own noise unknown, which makes the tails heavy whatever the histograms show."""
    return float(np.interp(n_samples, *MOST_DEGREES))


def fit_tails(histogram_sj: np.ndarray, trains_s: np.ndarray, known: tuple[float, int] | None = None) -> np.ndarray:
    """Each sample's degrees of freedom, drawn towards the cohort's. The scale is free, so only the shape counts.

    `known` is a saved model's typical degrees and its number of samples, which then stand for the cohort.
    """
    tail, scale = TAILS[:, None, None], np.linspace(0.7, 1.2, 26)[:, None]
    height = np.array([math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu) / 2 for nu in TAILS])
    log_density = (
        height[:, None, None] - np.log(scale) - (tail + 1) / 2 * np.log1p((DEVIATE_BINS.centres / scale) ** 2 / tail)
    )
    fit_sn = np.array([(histogram_sj @ by_scale.T).max(axis=1) for by_scale in log_density]).T

    def posterior_mean(log_likelihood: np.ndarray, centre: float, spread: float) -> np.ndarray:
        log_posterior = log_likelihood - ((np.log(TAILS) - centre) / spread) ** 2 / 2
        posterior = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
        return posterior @ np.log(TAILS) / posterior.sum(axis=-1)

    if known:
        cohort, n_samples = math.log(known[0]), known[1]
    else:
        cohort, n_samples = (
            float(posterior_mean(trains_s @ fit_sn, math.log(START_TAIL), COHORT_SPREAD)),
            trains_s.sum(),
        )
    return np.minimum(np.exp(posterior_mean(fit_sn, cohort, SAMPLE_SPREAD)), most_degrees(n_samples)).astype(F32)
