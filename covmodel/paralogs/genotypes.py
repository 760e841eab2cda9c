"""The genotypes of a group: how common each is, and how one gives way to another along the gene."""

from functools import cache
from itertools import product

import numpy as np

from covmodel.genome.paralogs import Group
from covmodel.hmm.emissions import N_STATES

# The share of people with 0 to 5 copies. Those of SMN are round figures for people of many ancestries, and the lack of
# SMN1 is made commoner than it is, as a lab's patients are chosen. Those of other genes are by judgement.
SMN_SHARES = np.array([[0.002, 0.025, 0.88, 0.083, 0.009, 0.001], [0.08, 0.36, 0.52, 0.03, 0.008, 0.002]])
USUAL_SHARES = np.array([0.005, 0.08, 0.8, 0.1, 0.012, 0.003])
# By judgement: a whole copy is often converted into another member, so that the total stays normal.
CONVERSION_ODDS = 3.0
# The chance of each kind of change between two parts, if it leads to a genotype at least as common. All by judgement.
ONE_COPY_RATE = 0.003
CONVERSION_RATE = 0.01  # one member's copy goes on with the sequence of another
OTHER_RATE = 1e-4
# About one person in ten has a copy of SMN2 that lacks exons 7 and 8. Such a copy of SMN1 is rarer.
LACKS_EXON_7_RATES = (0.005, 0.1)
# A cohort's own genotypes outweigh the prior after this many samples. By judgement few, since they may be relatives,
# or carriers that a lab has collected.
PRIOR_SAMPLES = 2.0


@cache
def genotypes(n_members: int) -> np.ndarray:
    """Return the copies of each member in each genotype."""
    return np.array(list(product(range(N_STATES), repeat=n_members)))


def prior_of(group: Group, ploidy_m: np.ndarray) -> np.ndarray:
    """Return the prior of each genotype. It has a last axis for the genotypes, where `ploidy_m` has the members."""
    n_members = len(group.genes)
    share_mc = SMN_SHARES if group.is_smn else np.tile(USUAL_SHARES, (n_members, 1))
    as_diploid_gm = (genotypes(n_members) - ploidy_m[..., None, :] + 2).clip(0, N_STATES - 1)
    prior_g = share_mc[np.arange(n_members), as_diploid_gm].prod(axis=-1)
    if not group.is_smn:
        is_converted_g = (as_diploid_gm.sum(axis=-1) == 2 * n_members) & (as_diploid_gm != 2).any(axis=-1)
        prior_g = prior_g * np.where(is_converted_g, CONVERSION_ODDS, 1)
    return prior_g / prior_g.sum(axis=-1, keepdims=True)


def rates_of_change(n_members: int) -> np.ndarray:
    """Return the rate at which each genotype gives way to each other one."""
    change_ggm = _changes(n_members)
    distance_gg = np.abs(change_ggm).sum(axis=2)
    is_conversion_gg = (distance_gg == 2) & (change_ggm.sum(axis=2) == 0)
    kinds = [distance_gg == 0, distance_gg == 1, is_conversion_gg]
    return np.select(kinds, [0, ONE_COPY_RATE, CONVERSION_RATE], OTHER_RATE)


def transitions_of(group: Group, prior_g: np.ndarray) -> list[np.ndarray]:
    """Return the matrix from each part's genotype to the next one's. But for SMN's exon 7, they keep the prior."""
    rate_gg = rates_of_change(len(group.genes))
    usual_gg = rate_gg * np.minimum(prior_g[None] / prior_g[:, None], 1)
    matrices = [_with_stays(usual_gg)] * (len(group.parts) - 1)
    if group.is_smn and (exon_7 := int(group.part_i[0])):
        change_ggm = _changes(len(group.genes))
        lacking_gg = (np.abs(change_ggm).sum(axis=2) == 1) * ((change_ggm == -1) @ LACKS_EXON_7_RATES)
        matrices[exon_7 - 1] = _with_stays(usual_gg + lacking_gg)
    return matrices


def _changes(n_members: int) -> np.ndarray:
    return genotypes(n_members)[None] - genotypes(n_members)[:, None]


def _with_stays(change_gg: np.ndarray) -> np.ndarray:
    leaving_gg = change_gg * (1 - np.eye(len(change_gg)))
    return leaving_gg + np.diag(1 - leaving_gg.sum(axis=1))


def cohort_log_likelihood(likelihood_sng: np.ndarray, prior_sg: np.ndarray) -> np.ndarray:
    """Return a cohort's log likelihood under each of some hypotheses, whatever its genotypes' frequencies are.

    Those have a Dirichlet prior. The samples are drawn one by one, as from a Polya urn, and each adds its posterior.
    """
    drawn_ng = np.zeros(likelihood_sng.shape[1:])
    log_n = np.zeros(len(drawn_ng))
    for n_drawn, (likelihood_ng, prior_g) in enumerate(zip(likelihood_sng, prior_sg, strict=True)):
        joint_ng = likelihood_ng * (drawn_ng + PRIOR_SAMPLES * prior_g)
        total_n = joint_ng.sum(axis=1).clip(1e-300)
        drawn_ng += joint_ng / total_n[:, None]
        log_n += np.log(total_n / (n_drawn + PRIOR_SAMPLES))
    return log_n
