"""How the reads of a part fall to the members, given a genotype.

    share_m = (1 - leak) * efficiency_m * copies_m / sum(efficiency * copies) + leak / members

The *leak* is the share of reads that fall at random. The first member is captured exp(bias) times as well as the
others. The shares vary more than a multinomial's, by the factor 1 + scatter * reads, and have the tails of Student's t.

A cohort can leave those three unknowns in doubt, and that doubt must reach the qualities. So they are not estimated:
their posterior is kept on a grid, whose points axis n lists. Each part has one grid for each *kind* of reads.
"""

from itertools import product

import numpy as np

from covmodel.genome.paralogs import Group
from covmodel.paralogs.genotypes import cohort_log_likelihood, genotypes, prior_of
from covmodel.paralogs.observed import Observed

ALIGNED, VOTES = KINDS = range(2)
TAIL = 10  # by judgement: degrees of freedom, as for a good sample's counts

# The grid and its priors are by judgement. Few bases are misread, while an aligner misplaces many reads.
LEAKS = (0.004, 0.02, 0.06, 0.12, 0.17, 0.23, 0.3, 0.4, 0.55, 0.75, 1)
LEAK_PRIORS = {
    ALIGNED: (0.08, 0.1, 0.13, 0.15, 0.15, 0.14, 0.11, 0.07, 0.04, 0.02, 0.01),
    VOTES: (0.6, 0.3, 0.06, 0.02, 0.01, 0.005, 0.002, 0.001, 1e-4, 1e-5, 1e-5),
}
BIASES = (-0.8, -0.5, -0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.5, 0.8)
BIAS_PRIOR = (0.002, 0.004, 0.014, 0.06, 0.22, 0.4, 0.22, 0.06, 0.014, 0.004, 0.002)
SCATTERS = (0.001, 0.004, 0.016)
SCATTER_PRIOR = (0.4, 0.45, 0.15)
# One base defines SMN1. It hardly sways the capture, and a read that has it is of that gene.
MAX_SMN_BIAS = 0.3
MAX_SMN_LEAK_OF_VOTES = 0.12
LEAK_N, BIAS_N, SCATTER_N = np.array(list(product(LEAKS, BIASES, SCATTERS))).T

MAX_LEARNING_SAMPLES = 150  # tuned for speed: more would hardly narrow so coarse a grid
KEPT_WEIGHT = 0.999  # tuned for speed: the points that hold the rest of the posterior are left out


class Shares:
    """The posterior of the unknowns in each part of a group, given a cohort's log likelihood on their grids."""

    def __init__(self, group: Group, log_likelihood_j2n: np.ndarray) -> None:
        self._group = group
        self._parts = np.flatnonzero(group.has_difference_j)
        log_j2n = log_likelihood_j2n + _log_priors(group)
        weight_j2n = np.exp(log_j2n - log_j2n.max(axis=2, keepdims=True))
        self._weight_j2n = weight_j2n / weight_j2n.sum(axis=2, keepdims=True)

    def log_likelihoods(self, observed: Observed) -> np.ndarray:
        """Return samples x parts x genotypes. It is 0 in a part that has no difference."""
        n_genotypes = len(genotypes(len(self._group.genes)))
        log_sjg = np.zeros((len(observed), len(self._group.parts), n_genotypes), np.float32)
        kind_sj, reads_sjm = _best_reads(observed)
        for part, kind in product(self._parts, KINDS):
            if len(samples := np.flatnonzero(kind_sj[:, part] == kind)):
                weight_n = self._weight_j2n[part, kind]
                order = np.argsort(-weight_n, kind="stable")
                points = order[: np.searchsorted(np.cumsum(weight_n[order]), KEPT_WEIGHT) + 1]
                log_sjg[samples, part] = np.log(weight_n[points] @ _likelihoods(reads_sjm[samples, part], points))
        return log_sjg

    def efficiency_sjm(self, observed: Observed) -> np.ndarray:
        """Return how well each member is captured."""
        efficiency_sjm = np.ones(observed.reads_sjm.shape)
        efficiency_sjm[:, :, 0] = np.exp(self._means(observed, BIAS_N) * self._group.has_difference_j)
        return efficiency_sjm

    def measured(self, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's share of the reads without the leak, and the variance of an even share.

        That variance is infinite where the reads say nothing.
        """
        _, reads_sjm = _best_reads(observed)
        n_members = reads_sjm.shape[2]
        n_reads_sj = reads_sjm.sum(axis=2)
        leak_sj = self._means(observed, LEAK_N)
        kept_sj = (1 - leak_sj).clip(1e-3)
        share_sjm = (reads_sjm / n_reads_sj.clip(1)[:, :, None] - leak_sj[:, :, None] / n_members) / kept_sj[:, :, None]
        variance_sj = (1 / n_reads_sj.clip(1) + self._means(observed, SCATTER_N)) * (n_members - 1) / n_members**2
        is_told_sj = self._group.has_difference_j & (n_reads_sj > 0)
        return share_sjm.clip(0, 1), np.where(is_told_sj, variance_sj / kept_sj**2, np.inf)

    def _means(self, observed: Observed, value_n: np.ndarray) -> np.ndarray:
        """Return the posterior mean of an unknown, for the kind of reads that each sample has in each part."""
        kind_sj, _ = _best_reads(observed)
        return (self._weight_j2n @ value_n)[np.arange(kind_sj.shape[1]), kind_sj]


def nothing_learned(group: Group) -> np.ndarray:
    """Return the log likelihood of no samples on a group's grids."""
    return np.zeros((len(group.parts), len(KINDS), len(LEAK_N)))


def learn_shares(group: Group, observed: Observed) -> np.ndarray:
    """Return the log likelihood of some samples on a group's grids."""
    observed = observed[:MAX_LEARNING_SAMPLES]
    log_j2n = nothing_learned(group)
    prior_sg = prior_of(group, observed.ploidy_sm)
    kind_sj, reads_sjm = _best_reads(observed)
    for part, kind in product(np.flatnonzero(group.has_difference_j), KINDS):
        if len(samples := np.flatnonzero(kind_sj[:, part] == kind)):
            likelihood_sng = _likelihoods(reads_sjm[samples, part], np.arange(len(LEAK_N)))
            log_j2n[part, kind] = cohort_log_likelihood(likelihood_sng, prior_sg[samples])
    return log_j2n


def _best_reads(observed: Observed) -> tuple[np.ndarray, np.ndarray]:
    """Return the kind of reads to go by in each sample and part, and those reads. The two kinds are the same reads."""
    has_votes_sj = observed.votes_sjm.min(axis=2) >= 0
    aligned_sjm = observed.reads_sjm * observed.is_counted_sj[:, :, None]
    return np.where(has_votes_sj, VOTES, ALIGNED), np.where(has_votes_sj[:, :, None], observed.votes_sjm, aligned_sjm)


def _log_priors(group: Group) -> np.ndarray:
    """Return the log prior of each kind's grid."""
    prior_2n = np.array([np.prod(list(product(LEAK_PRIORS[kind], BIAS_PRIOR, SCATTER_PRIOR)), 1) for kind in KINDS])
    if group.is_smn:
        prior_2n[:, np.abs(BIAS_N) > MAX_SMN_BIAS] = 0
        prior_2n[VOTES, LEAK_N > MAX_SMN_LEAK_OF_VOTES] = 0
    return np.log(prior_2n, out=np.full(prior_2n.shape, -np.inf), where=prior_2n > 0)


def _likelihoods(reads_sm: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return samples x points of the grid x genotypes, relative to a perfect fit without scatter."""
    n_members = reads_sm.shape[1]
    # Without any copy, the few stray reads fall evenly.
    captured_ngm = np.tile(genotypes(n_members) + 1e-9, (len(points), 1, 1))
    captured_ngm[:, :, 0] *= np.exp(BIAS_N[points, None])
    leak_n11 = LEAK_N[points, None, None]
    share_ngm = (1 - leak_n11) * captured_ngm / captured_ngm.sum(axis=2, keepdims=True) + leak_n11 / n_members

    n_reads_s = reads_sm.sum(axis=1)
    perfect_s = (reads_sm * np.log(reads_sm.clip(1) / n_reads_s.clip(1)[:, None])).sum(axis=1)
    deviance_sng = 2 * (perfect_s[:, None, None] - np.tensordot(reads_sm, np.log(share_ngm), axes=(1, 2)))
    inflation_sn1 = 1 + n_reads_s[:, None, None] * SCATTER_N[points, None]
    misfit_sng = np.log1p((deviance_sng.clip(0) / (TAIL * inflation_sn1)).astype(np.float32))
    return np.exp(-(TAIL + 1) / 2 * misfit_sng) * inflation_sn1 ** (-(n_members - 1) / 2)
