"""The HMM's transitions: how long events last, and how common they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import F32, Columns
from covmodel.core.kernels import compiled
from covmodel.hmm.emissions import N_STATES

STAY = 0.7
STAY_BASES = 70_000
BREAK_BASES = 1_000_000
STAY_IN_SITE = 0.99
# Prior chances of losing two copies or more, one, none, and gaining one, two, or more. They are learned from here.
START_RATES = 1e-3 * np.array([0.02, 1, 0, 1, 0.05, 0.01])
RATE_RANGE = (0.1 * START_RATES, 1e-3 * np.array([5, 5, 0, 5, 0.5, 0.1]))
START_RATE_DRAWS = 3000


@dataclass(frozen=True)
class CommonCnvs(Columns):
    """Per target: the common CNV that it lies in, if any."""

    loss_t: np.ndarray  # allele frequencies
    gain_t: np.ndarray
    continues_t: np.ndarray  # whether the target before it lies in the same site

    @classmethod
    def none(cls, n_targets: int) -> Self:
        return cls(np.zeros(n_targets, F32), np.zeros(n_targets, F32), np.zeros(n_targets, bool))

    @property
    def inside_t(self) -> np.ndarray:
        return self.loss_t + self.gain_t > 0


def stay_chances(rows: np.ndarray, contig_t: np.ndarray, start_t: np.ndarray, end_t: np.ndarray) -> np.ndarray:
    """For the given rows of the cohort: the chance that an event carries on from the row before."""
    gap_t = (start_t[rows[1:]] - end_t[rows[:-1]]).clip(0)
    joined_t = (np.diff(rows) == 1) & (np.diff(contig_t[rows]) == 0) & (gap_t < BREAK_BASES)
    return np.r_[0, joined_t * STAY * np.exp(-gap_t / STAY_BASES)].astype(F32)


@compiled
def _fill_priors(ploidy_js: np.ndarray, allele_j3: np.ndarray, rates: np.ndarray, prior_jcs: np.ndarray) -> None:
    top = N_STATES - 1
    for j in range(len(ploidy_js)):
        prior_pc = np.zeros((N_STATES, N_STATES))
        prior_pc[0, 0] = 1
        for ploidy in range(1, N_STATES):
            for copies in range(N_STATES):
                for added in range(3):
                    prior_pc[ploidy, min(copies + added, top)] += prior_pc[ploidy - 1, copies] * allele_j3[j, added]
        for ploidy in range(N_STATES):
            total = 0.0
            for copies in range(N_STATES):
                prior_pc[ploidy, copies] += rates[min(max(copies - ploidy + 2, 0), top)]
                total += prior_pc[ploidy, copies]
            for copies in range(N_STATES):
                prior_pc[ploidy, copies] /= total
        for copies in range(N_STATES):
            for s in range(ploidy_js.shape[1]):
                prior_jcs[j, copies, s] = prior_pc[min(np.uint8(ploidy_js[j, s]), np.uint8(top)), copies]


def copy_priors(ploidy_js: np.ndarray, loss_j: np.ndarray, gain_j: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Hardy-Weinberg proportions of alleles with zero, one and two copies, plus the rates of rare events."""
    prior_jcs = np.empty((len(loss_j), N_STATES, ploidy_js.shape[1]), F32)
    allele_j3 = np.stack([loss_j, 1 - loss_j - gain_j, gain_j], axis=1, dtype=np.float64)
    _fill_priors(np.ascontiguousarray(ploidy_js, np.int8), allele_j3, rates, prior_jcs)
    return prior_jcs


def tally_draws(draws_jcs: np.ndarray, ploidy_js: np.ndarray, counted_js: np.ndarray) -> np.ndarray:
    """Expected draws by their change of copy number, where every change is possible."""
    return np.einsum("jcs,js->c", draws_jcs, counted_js & (ploidy_js == 2), dtype=np.float64)


def update_rates(draws_c: np.ndarray) -> np.ndarray:
    rates = ((draws_c + START_RATE_DRAWS * START_RATES) / (draws_c.sum() + START_RATE_DRAWS)).clip(*RATE_RANGE)
    return np.where(START_RATES > 0, rates, 0)
