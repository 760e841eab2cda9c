"""The pieces of the alleles' models, against plain references."""

from itertools import pairwise, product
from math import lgamma

import numpy as np
import pandas as pd
import pytest

from covmodel.alleles import linkage
from covmodel.alleles.identity import first_of_groups, same_people
from covmodel.alleles.sites import BASE_BITS, TARGET_MARGIN, TargetMap, place_of
from covmodel.genome.regions import Coordinates


def test_a_bins_likelihood_is_a_ratio_of_beta_functions():
    def log_beta(a, b):
        return lgamma(a) + lgamma(b) - lgamma(a + b)

    pairs = [(0, 0), (0, 3), (2, 3), (40, 40)]
    expected = [log_beta(0.5 + hits, 16 + n - hits) - log_beta(0.5, 16) for hits, n in pairs]
    assert linkage.Beta(0.5, 16).log_likelihoods(*np.array(pairs).T) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_the_path_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    log_jh = rng.normal(0, 8, (6, 3))
    opens_j = np.r_[True, rng.random(5) < 0.2]

    def score(path):
        switches = [(0 if opens else a) != b for opens, (a, b) in zip(opens_j, pairwise((0, *path)), strict=True)]
        return log_jh[range(6), path].sum() - linkage.SWITCH_COST * sum(switches)

    state_j = np.zeros(6, np.int64)
    linkage._viterbi(log_jh, opens_j, state_j)
    assert tuple(state_j) == max(product(range(3), repeat=6), key=score)


@pytest.mark.parametrize("seed", range(5))
def test_a_site_gets_a_target_that_holds_it_whenever_one_does(seed):
    rng = np.random.default_rng(seed)
    start_t = np.sort(rng.integers(1, 9000, 12))
    end_t = start_t + rng.integers(0, 900, 12)
    targets = TargetMap.of(Coordinates(pd.DataFrame({"contig": "chr2", "start": start_t, "end": end_t})))
    position_i = np.arange(1, 10_000)
    holds_it = (position_i[:, None] >= start_t - TARGET_MARGIN) & (position_i[:, None] <= end_t + TARGET_MARGIN)
    row_i = targets.rows_of(place_of(2, position_i))
    assert ((row_i >= 0) == holds_it.any(axis=1)).all()
    assert holds_it[row_i >= 0, row_i[row_i >= 0]].all()
    assert (targets.rows_of(place_of(3, position_i)) == -1).all()


def test_repeats_are_found_among_many_people_in_spite_of_errors():
    rng = np.random.default_rng(0)
    genotype_sm = rng.binomial(2, rng.uniform(0.05, 0.95, 1024), (600, 1024)).astype(np.int8)
    genotype_sm[500:] = np.where(rng.random((100, 1024)) < 0.08, 0, genotype_sm[np.r_[0:99, 0]])
    key_m = place_of(1, 2_000_000 * np.arange(1024)) << BASE_BITS
    assert first_of_groups(600, same_people(genotype_sm, key_m)).tolist() == [*range(500), *range(99), 0]
    # In a few genes, siblings can be the same.
    assert not len(same_people(genotype_sm, place_of(1, 50_000 * np.arange(1024)) << BASE_BITS))
