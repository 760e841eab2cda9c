"""The screen and forward-backward, within a block and across borders, against the dense reference."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from covmodel.hmm import forward_backward, screen
from covmodel.hmm.forward_backward import decode
from covmodel.hmm.transfer import transfer_matrix
from covmodel.hmm.transitions import MAX_RATES, START_RATES, copy_priors
from tests.support.chains import (
    N_SAMPLES,
    PLOIDY_S,
    SAMPLE_WITHOUT_DATA,
    TAIL_S,
    decode_in_blocks,
    dense_chain,
    random_chain,
    reference_logs,
)


def without_screen():
    """Return a context in which every cell is a hit."""
    return patch.object(screen, "MIN_HIT_ODDS", 0)


def dense_copies(evidence, chain):
    """Return the reference's posterior means, from covmodel's own emissions."""
    logs_tcs = np.log(evidence.likelihoods(TAIL_S)).transpose(1, 0, 2)
    return np.array([dense_chain(logs_tcs, chain, s).posterior() @ np.arange(6) for s in range(N_SAMPLES)]).T


def copies_in_blocks(evidence, chain, cuts):
    return np.concatenate([block.decoded.copies_ts for block in decode_in_blocks(evidence, chain, cuts)])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), cuts=st.sets(st.integers(1, 699), max_size=5))
def test_posterior_is_exact_wherever_blocks_are_cut(seed, cuts):
    evidence, chain = random_chain(seed, 700)
    wanted_ts = dense_copies(evidence, chain)

    with without_screen():
        assert_allclose(copies_in_blocks(evidence, chain, cuts), wanted_ts, atol=2e-5)
    assert_allclose(copies_in_blocks(evidence, chain, cuts), wanted_ts, atol=0.005)


@pytest.mark.parametrize("rates", [START_RATES / 10, START_RATES, MAX_RATES])
@pytest.mark.parametrize("depth", [1, 5, 50, 1e6])
@pytest.mark.parametrize("dispersion", [1e-4, 0.05, 1])
@pytest.mark.parametrize("leak", [0, 0.4])
def test_screen_hides_no_event_in_any_kind_of_data(rates, depth, dispersion, leak):
    rng = np.random.default_rng(0)
    evidence, chain = random_chain(0, 300)
    copies_ts = np.tile(PLOIDY_S, (300, 1))
    for first in range(5, 290, 25):
        copies_ts[first : first + rng.choice([1, 2, 4, 10])] = rng.integers(0, 7, N_SAMPLES)
    mean_ts = depth * (leak + (1 - leak) * copies_ts / 2 + 0.002)
    evidence = replace(
        evidence,
        counts_ts=rng.poisson(mean_ts * rng.gamma(1 / dispersion, dispersion, mean_ts.shape)).astype(np.int32),
        expected_ts=np.full_like(evidence.expected_ts, depth),
        dispersion_ts=np.full_like(evidence.dispersion_ts, dispersion),
        leak_t=np.full_like(evidence.leak_t, leak),
    )
    chain = replace(chain, prior_jcs=copy_priors(chain.ploidy_js, np.array([0, 0.2]), np.array([0, 0.02]), rates))

    found_ts = decode(evidence, chain, TAIL_S).copies_ts

    with without_screen():
        assert_allclose(found_ts, decode(evidence, chain, TAIL_S).copies_ts, atol=0.02)


def test_screen_passes_over_most_normal_cells():
    evidence, chain = random_chain(0, 1000)
    rng = np.random.default_rng(0)
    mean_ts = evidence.expected_ts * PLOIDY_S / 2 * rng.gamma(1 / evidence.dispersion_ts, evidence.dispersion_ts)
    evidence = replace(evidence, counts_ts=rng.poisson(mean_ts).astype(np.int32))

    assert screen.screen(evidence, chain, TAIL_S, None, None).is_hit_ts.mean() < 0.06


def test_screen_gives_the_same_in_pieces_as_a_gpu_takes_them(monkeypatch):
    evidence, chain = random_chain(2, 700)
    whole = screen.screen(evidence, chain, TAIL_S, None, None)
    monkeypatch.setattr(screen, "is_on_gpu", lambda array: True)

    pieces = screen.screen(evidence, chain, TAIL_S, None, None)

    assert_array_equal(pieces.is_hit_ts, whole.is_hit_ts)
    assert_allclose(pieces.loss_odds_ts, whole.loss_odds_ts, rtol=1e-4)
    assert_allclose(pieces.draws_2s, whole.draws_2s, rtol=1e-4)


def test_cells_give_the_same_in_several_lists(monkeypatch):
    evidence, chain = random_chain(3)
    whole = decode(evidence, chain, TAIL_S)
    monkeypatch.setattr(forward_backward, "CELLS_AT_ONCE", 50)

    parts = decode(evidence, chain, TAIL_S)

    assert_allclose(parts.copies_ts, whole.copies_ts, rtol=1e-6)
    assert_allclose(parts.draws_cs, whole.draws_cs, rtol=1e-5)


def test_odds_and_draws_of_screened_cells_are_near_the_exact_ones():
    evidence, chain = random_chain(4, 2000)

    found = decode(evidence, chain, TAIL_S)

    with without_screen():
        exact = decode(evidence, chain, TAIL_S)
    assert_allclose(found.draws_cs.sum(axis=1), exact.draws_cs.sum(axis=1), rtol=0.01, atol=0.02)
    assert np.quantile(np.abs(np.log(found.loss_odds_ts / exact.loss_odds_ts)), 0.99) < 0.2


def test_transfer_skips_the_middle_of_a_long_block():
    evidence, chain = random_chain(0, 3000)
    lengths = []

    def likelihoods_of(targets):
        lengths.append(targets.stop - targets.start)
        return evidence[targets].likelihoods(TAIL_S)

    transfer_matrix(likelihoods_of, chain)

    assert sum(lengths) < 1100


def test_log_likelihood_is_that_of_the_chain():
    evidence, chain = random_chain(1)
    logs_tcs = reference_logs(evidence)
    wanted_s = [dense_chain(logs_tcs, chain, s).log_total() for s in range(N_SAMPLES)]

    with without_screen():
        assert_allclose(decode(evidence, chain, TAIL_S).log_likelihood_s, wanted_s, rtol=1e-4, atol=1e-3)
    assert_allclose(decode(evidence, chain, TAIL_S).log_likelihood_s, wanted_s, rtol=0.005, atol=0.01)


def test_draws_without_data_are_those_of_the_prior():
    evidence, chain = random_chain(1)

    with without_screen():
        exact_c = decode(evidence, chain, TAIL_S).draws_cs[:, SAMPLE_WITHOUT_DATA]
    screened_c = decode(evidence, chain, TAIL_S).draws_cs[:, SAMPLE_WITHOUT_DATA]

    wanted_c = ((1 - chain.stay_t) * (chain.kind_t == 0)).sum() * chain.prior_jcs[0, :, SAMPLE_WITHOUT_DATA]
    assert_allclose(exact_c, wanted_c, rtol=1e-4)
    assert_allclose(screened_c[1:4], wanted_c[1:4], rtol=0.05)
