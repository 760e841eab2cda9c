"""How heavy the tails of the noise are. They decide how far a single odd target can be trusted."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.arrays import F32, Array, Sums
from covmodel.blocks.device import array_module
from covmodel.calling.emissions import Evidence
from covmodel.stats import MAD_TO_SD, Bins

START_TAIL = 30.0
TAILS = np.geomspace(8, 128, 17)  # degrees of freedom of Student's t
DEVIATE_BINS = Bins(0, 12, 48)
MOST_DEGREES = ((2, 8, 200), (8, 32, 100))  # numbers of samples, and the degrees that they support
DISTANCE_BINS = Bins(0, 1, 100)
MIN_MEAN = 20  # fewer reads are too coarse to show a tail
COHORT_SPREAD, SAMPLE_SPREAD = 1.0, 0.3  # of the log of the degrees: around START_TAIL, and around the cohort's


@dataclass(frozen=True)
class Misfits(Sums):
    """Histograms of how far each sample's cells lie from their leave-one-out predictions."""

    deviate_sj: np.ndarray  # in standard deviations, weighted by the chance that the cell is neutral
    distance_sj: np.ndarray  # of the log ratio

    @classmethod
    def of(cls, evidence: Evidence, ploidy_ts: Array, copies_ts: Array) -> Self:
        xp = array_module(ploidy_ts)
        mean_ts, counted_ts = evidence.expected_ts * xp.maximum(ploidy_ts, 1) / 2, evidence.counts_ts >= 0
        neutral_ts = (1 - xp.abs(copies_ts - ploidy_ts)).clip(0, None) * (counted_ts & (mean_ts >= MIN_MEAN))
        variance_ts = 1 / mean_ts + evidence.dispersion_ts
        log_ratio_ts = xp.log((xp.maximum(evidence.counts_ts, 0).astype(F32) + F32(0.1)) / mean_ts)
        # The cube root of a count is close to normal (Wilson and Hilferty).
        deviate_ts = xp.abs(3 * (xp.exp(log_ratio_ts / 3) - 1) + variance_ts / 3) / xp.sqrt(variance_ts)
        sample_s = xp.arange(mean_ts.shape[1])
        return cls(
            DEVIATE_BINS.histogram(deviate_ts, sample_s, len(sample_s), neutral_ts),
            DISTANCE_BINS.histogram(xp.abs(log_ratio_ts), sample_s, len(sample_s), counted_ts),
        )

    @property
    def noise_s(self) -> np.ndarray:
        """The robust standard deviation of the log ratios."""
        return np.where(self.distance_sj.any(axis=1), MAD_TO_SD * DISTANCE_BINS.median(self.distance_sj), np.nan)


def most_degrees(teaches_s: np.ndarray) -> float:
    """Few samples leave a target's own noise unknown, which makes the tails heavy whatever the histograms show."""
    return float(np.interp(teaches_s.sum(), *MOST_DEGREES))


def fit_tails(histogram_sj: np.ndarray, teaches_s: np.ndarray) -> np.ndarray:
    """Each sample's degrees of freedom, drawn towards the cohort's. The scale is free, so only the shape counts."""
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

    cohort = float(posterior_mean(teaches_s @ fit_sn, math.log(START_TAIL), COHORT_SPREAD))
    return np.minimum(np.exp(posterior_mean(fit_sn, cohort, SAMPLE_SPREAD)), most_degrees(teaches_s)).astype(F32)
