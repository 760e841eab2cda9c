"""The chance that the loss or the gain of one copy over some adjacent targets would have been a PASS call.

Each cell adds a log likelihood ratio for the event. Its mean and variance, were the event there, come from a few
quantiles of the count. Their sums over a stretch are taken to be normal, with the variance and the tempering of the
sample's waves.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.em.cells import STRAY_COPIES
from covmodel.hmm.emissions import CellEvidence
from covmodel.hmm.power import PASS_LOG_ODDS

# Gauss-Hermite quadrature for a standard normal. Derived: five points are exact up to the ninth power.
DEVIATES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
WEIGHTS = WEIGHTS / math.sqrt(2 * math.pi)


def count_quantiles(mean: np.ndarray, dispersion: np.ndarray, deviates: np.ndarray) -> np.ndarray:
    """Return a negative binomial's quantiles at some normal deviates, on a last axis. Its cube root is near normal."""
    ninth = (1 / mean + dispersion)[..., None] / 9
    return mean[..., None] * (1 - ninth + deviates * np.sqrt(ninth)).clip(0) ** 3


@dataclass(frozen=True)
class Gains(Columns):
    """What each cell would add to the log odds of an event that is there."""

    mean_n: np.ndarray
    variance_n: np.ndarray

    @classmethod
    def of(cls, cells: CellEvidence, ploidy_n: np.ndarray, change: int, tail: float) -> Self:
        """Return those of a change of one copy, which the HMM's states must allow. A masked cell adds nothing."""
        copies_n = ploidy_n + change
        mean_n = cells.expected_n * (cells.leak_n + (1 - cells.leak_n) * np.maximum(copies_n, STRAY_COPIES) / 2)
        count_qn = np.rint(count_quantiles(mean_n, cells.dispersion_n, DEVIATES).T.clip(max=2**30)).astype(np.int32)
        each = np.arange(len(mean_n))
        tail_n = np.full(len(mean_n), tail, np.float32)
        ratio_qn = np.empty(count_qn.shape)
        for q, count_n in enumerate(count_qn):
            log_nc = replace(cells, count_n=np.where(cells.count_n < 0, cells.count_n, count_n)).log_likelihoods(tail_n)
            ratio_qn[q] = log_nc[each, copies_n] - log_nc[each, ploidy_n]
        gain_n = WEIGHTS @ ratio_qn
        return cls(mean_n=gain_n, variance_n=WEIGHTS @ (ratio_qn - gain_n) ** 2)


def pass_deviates(log_prior: np.ndarray, mean: np.ndarray, variance: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    """Return by how many standard deviations the evidence of each stretch is expected to exceed what PASS needs."""
    needed = (PASS_LOG_ODDS - log_prior) * inflation
    return (mean - needed) / np.sqrt(variance * inflation + 1e-9)
