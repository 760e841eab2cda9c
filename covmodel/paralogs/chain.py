"""The posterior of each part's genotype, by forward-backward along the parts.

A sample's parts share some noise, and the reads of one copy may be in doubt for the whole cohort. Both move all its
predictions together. So the chain is run for each of some such moves, which axis n lists, and its results are averaged.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covmodel.core.arrays import Columns
from covmodel.genome.paralogs import Group
from covmodel.paralogs import totals
from covmodel.paralogs.genotypes import genotypes, prior_of, transitions_of
from covmodel.paralogs.observed import Observed
from covmodel.paralogs.shares import Shares
from covmodel.paralogs.totals import Predicted
from covmodel.paralogs.whole_genes import whole_gene_log_likelihoods

# The shared noise is summed at these deviates, with the weights of Student's t. A part's own noise spans a step.
DEVIATES = np.linspace(-4, 4, 17)
DEVIATE_WEIGHTS = (1 + DEVIATES**2 / totals.TAIL) ** (-(totals.TAIL + 1) / 2)
CELLS_AT_ONCE = 500_000  # tuned for speed: of samples x moves x parts x genotypes
MIN_LOG_LIKELIHOOD = -60.0  # by judgement: far below the log of any prior, and far above underflow


@dataclass(frozen=True)
class Scales:
    """The factors by which the reads of one copy may be wrong, as logs, with the chance of each."""

    log_h: np.ndarray
    chance_h: np.ndarray

    @classmethod
    def one(cls, log: float = 0) -> Self:
        """Return a factor that is sure."""
        return cls(log_h=np.array([log]), chance_h=np.ones(1))


@dataclass(frozen=True)
class Posterior(Columns):
    """What the chain gives for some samples."""

    chance_sjg: np.ndarray
    prior_sjg: np.ndarray  # the same without any reads
    own_log_sjg: np.ndarray  # the log likelihood of each part alone
    log_likelihood_s: np.ndarray
    whole_chance_sg: np.ndarray  # of the genes as a whole, which for SMN is that of exon 7
    whole_prior_sg: np.ndarray


@dataclass(frozen=True)
class Chain:
    """The model of a group's reads."""

    group: Group
    shares: Shares
    shared_noise: float
    scales: Scales

    def posterior(self, observed: Observed, predicted: Predicted) -> Posterior:
        """Return the posterior of one or more samples."""
        ploidy_im, class_s = np.unique(observed.ploidy_sm, axis=0, return_inverse=True)
        n_cells = len(DEVIATES) * len(self.scales.log_h) * len(self.group.parts) * len(genotypes(ploidy_im.shape[1]))
        pieces = []
        for number in range(len(ploidy_im)):
            samples = np.flatnonzero(class_s.ravel() == number)
            pieces += np.array_split(samples, min(1 + len(samples) * n_cells // CELLS_AT_ONCE, len(samples)))
        parts = [self._of_one_ploidy(observed[samples], predicted[samples]) for samples in pieces]
        return Posterior.join(parts)[np.argsort(np.concatenate(pieces))]

    def total_copies_sjg(self, observed: Observed) -> np.ndarray:
        """Return each genotype's copies in all, with each member's weighed by how well it is captured."""
        return (self.shares.efficiency_sjm(observed) @ genotypes(len(self.group.genes)).T).astype(np.float32)

    def _of_one_ploidy(self, observed: Observed, predicted: Predicted) -> Posterior:
        scale_n1 = np.repeat(self.scales.log_h, len(DEVIATES))[:, None]
        deviate_n1 = np.tile(DEVIATES, len(self.scales.log_h))[:, None]
        weight_n = np.outer(self.scales.chance_h, DEVIATE_WEIGHTS / DEVIATE_WEIGHTS.sum()).ravel()
        shared_s1j = np.sqrt(self.shared_noise * predicted.variance_sj.clip(max=1))[:, None]
        log_snjg = totals.log_likelihoods(
            observed,
            predicted.log_reads_sj[:, None] + scale_n1 + deviate_n1 * shared_s1j,
            (1 - self.shared_noise) * predicted.variance_sj,
            self.total_copies_sjg(observed),
        )
        log_snjg += self.shares.log_likelihoods(observed)[:, None]

        prior_g = prior_of(self.group, observed.ploidy_sm[0])
        transitions = transitions_of(self.group, prior_g)
        chance_snjg, log_sn = forward_backward(log_snjg, prior_g, transitions)
        prior_jg, _ = forward_backward(np.zeros(log_snjg.shape[2:]), prior_g, transitions)
        top_s1 = log_sn.max(axis=1, keepdims=True)
        joint_sn = weight_n * np.exp(log_sn - top_s1)
        chance_sn = joint_sn / joint_sn.sum(axis=1, keepdims=True)
        chance_sjg = np.einsum("sn,snjg->sjg", chance_sn, chance_snjg)
        if self.group.is_smn:
            whole_chance_sg = chance_sjg[:, self.group.part_i[0]]
            whole_prior_g = prior_jg[self.group.part_i[0]]
        else:
            whole_chance_sg = _whole_chances(log_snjg, weight_n, prior_g, len(self.group.genes))
            whole_prior_g = prior_g
        return Posterior(
            chance_sjg=chance_sjg,
            prior_sjg=np.tile(prior_jg, (len(observed), 1, 1)),
            own_log_sjg=np.einsum("sn,snjg->sjg", chance_sn, log_snjg),
            log_likelihood_s=top_s1[:, 0] + np.log(joint_sn.sum(axis=1)),
            whole_chance_sg=whole_chance_sg,
            whole_prior_sg=np.tile(whole_prior_g, (len(observed), 1)),
        )


def _whole_chances(log_snjg: np.ndarray, weight_n: np.ndarray, prior_g: np.ndarray, n_members: int) -> np.ndarray:
    """Return the posterior of the genes as a whole, over all moves."""
    likelihood_snjg, log_scale_sn = _scaled_likelihoods(log_snjg)
    log_sng = whole_gene_log_likelihoods(likelihood_snjg, n_members) + log_scale_sn[:, :, None]
    joint_sg = weight_n @ np.exp(log_sng - log_sng.max(axis=(1, 2), keepdims=True)) * prior_g
    return joint_sg / joint_sg.sum(axis=1, keepdims=True)


def _scaled_likelihoods(log_jg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the likelihoods with each part's best at 1, and the log of what that has taken from their product."""
    top_j1 = log_jg.max(axis=-1, keepdims=True)
    likelihood_jg = np.exp((log_jg - top_j1).clip(MIN_LOG_LIKELIHOOD), dtype=np.float64)
    return likelihood_jg, top_j1.sum(axis=(-1, -2), dtype=np.float64)


def forward_backward(
    log_jg: np.ndarray, prior_g: np.ndarray, transitions: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior of each part's genotype, and the log likelihood of all parts. Any axes may come first."""
    likelihood_jg, log_scale = _scaled_likelihoods(log_jg)
    likelihoods = list(np.moveaxis(likelihood_jg, -2, 0).reshape(log_jg.shape[-2], -1, len(prior_g)))
    log_total = log_scale.flatten()
    beliefs: list[np.ndarray] = []
    for j, likelihood_ig in enumerate(likelihoods):
        belief_ig = (beliefs[-1] @ transitions[j - 1] if j else prior_g) * likelihood_ig
        total_i = belief_ig.sum(axis=1)
        log_total += np.log(total_i)
        beliefs.append(belief_ig / total_i[:, None])

    message_ig = np.ones_like(beliefs[-1])
    for j in reversed(range(len(transitions))):
        message_ig = (message_ig * likelihoods[j + 1]) @ transitions[j].T
        message_ig /= (beliefs[j] * message_ig).sum(axis=1, keepdims=True)
        beliefs[j] *= message_ig
    return np.stack(beliefs, axis=1).reshape(log_jg.shape), log_total.reshape(log_jg.shape[:-2])
