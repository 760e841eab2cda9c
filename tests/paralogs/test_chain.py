"""The two sums over a group's parts, against plain sums over all paths."""

from itertools import pairwise, product

import numpy as np
import pytest

from covmodel.paralogs.chain import forward_backward
from covmodel.paralogs.genotypes import rates_of_change
from covmodel.paralogs.whole_genes import TRACT_ENDS, TRACT_OPENS, whole_gene_log_likelihoods


@pytest.mark.parametrize("n_parts", [1, 2, 4])
def test_forward_backward_sums_over_all_paths(n_parts):
    rng = np.random.default_rng(n_parts)
    log_jg = rng.normal(0, 3, (n_parts, 4))
    prior_g = rng.dirichlet(np.ones(4))
    transitions = [rng.dirichlet(np.ones(4), 4) for _ in range(n_parts - 1)]
    joint_jg = np.zeros(log_jg.shape)
    for path in product(range(4), repeat=n_parts):
        moves = [matrix[move] for matrix, move in zip(transitions, pairwise(path), strict=True)]
        cells = (range(n_parts), path)
        joint_jg[cells] += prior_g[path[0]] * np.prod(moves) * np.exp(log_jg[cells].sum())
    chance_jg, log_total = forward_backward(log_jg, prior_g, transitions)
    np.testing.assert_allclose(chance_jg, joint_jg / joint_jg[0].sum())
    np.testing.assert_allclose(log_total, np.log(joint_jg[0].sum()))


@pytest.mark.parametrize("n_parts", [1, 2, 5])
def test_whole_genes_sum_over_all_tracts_but_the_one_of_every_part(n_parts):
    likelihood_jg = np.random.default_rng(n_parts).random((n_parts, 36))
    rate_gg = rates_of_change(2)
    in_tract_jg = np.array(
        [[rate_g @ likelihood_g / rate_g.sum() for rate_g in rate_gg] for likelihood_g in likelihood_jg]
    )
    moves = np.array([[1 - TRACT_OPENS, TRACT_OPENS], [TRACT_ENDS, 1 - TRACT_ENDS]])
    total_g = np.zeros(36)
    for path in product((0, 1), repeat=n_parts):
        if not all(path):
            chance = np.prod([moves[move] for move in pairwise((0, *path))])
            total_g += chance * np.where(np.array(path)[:, None], in_tract_jg, likelihood_jg).prod(axis=0)
    np.testing.assert_allclose(whole_gene_log_likelihoods(likelihood_jg, 2), np.log(total_g))
