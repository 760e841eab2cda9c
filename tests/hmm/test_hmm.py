"""Emissions, forward-backward, block borders and qualities against the dense float64 reference."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from covmodel.calls.grouping import group_calls
from covmodel.hmm import forward_backward as hmm
from covmodel.hmm import transfer
from covmodel.hmm.candidates import Candidates
from covmodel.hmm.emissions import Evidence, likelihoods, log_likelihoods
from covmodel.hmm.segments import PHRED, find_segments
from covmodel.hmm.transitions import START_RATES, copy_priors
from tests.support import reference

F32 = np.float32
PLOIDY = np.array([2, 2, 1, 2, 3])
TAIL = np.array([8, 30, 30, 100, 60], F32)


def random_chain(seed, n_targets=200):
    """Events of all strengths, a sample without data, a mosaic that keeps the HMM undecided, and a common site."""
    rng = np.random.default_rng(seed)
    copies = np.tile(PLOIDY.astype(float), (n_targets, 1))
    for _ in range(n_targets // 12):
        first = rng.integers(n_targets)
        copies[first : first + rng.choice([1, 2, 5, 30]), rng.integers(5)] = rng.choice([0.01, 1, 3, 4])
    copies[:, 3] = 1.41
    expected, dispersion = rng.lognormal(4.5, 1, copies.shape), rng.lognormal(-5, 0.7, copies.shape)
    counts = rng.poisson(expected * copies / 2 * rng.gamma(1 / dispersion, dispersion)).clip(0, 3.9 * expected)
    counts[rng.random(counts.shape) < 0.05] = counts[:, 1] = -1
    stay = np.where(rng.random(n_targets) < 0.005, 0, rng.uniform(0.3, 0.7, n_targets)).astype(F32)
    stay[0] = 0
    prior = copy_priors(np.array([PLOIDY, PLOIDY]), np.array([0, 0.2]), np.array([0, 0.02]), START_RATES)
    kind = (np.abs(np.arange(n_targets) - n_targets // 3) < 4).astype(np.int64)
    return Evidence(counts.astype(np.int32), expected.astype(F32), dispersion.astype(F32)), hmm.Chain(stay, kind, prior)


def dense(evidence, chain, s):
    logs = reference.log_likelihoods(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, TAIL)
    return logs[:, :, s], chain.stay_t, chain.prior_jcs[chain.kind_t, :, s]


def decode_in_blocks(evidence, chain, cuts):
    """Each block's rows, chain and messages."""
    parts = [slice(low, high) for low, high in pairwise([0, *sorted(cuts), len(chain.stay_t)])]
    chains = [hmm.Chain(chain.stay_t[part], chain.kind_t[part], chain.prior_jcs) for part in parts]
    transfers = [
        transfer.transfer_matrix(lambda rows, part=part: likelihoods(evidence[part][rows], TAIL)[0], links)
        for part, links in zip(parts, chains, strict=True)
    ]
    forward, backward = [None], [None]
    for left, right in zip(transfers[:-1], transfers[:0:-1], strict=True):
        forward.append(transfer.pass_forward(left, forward[-1]))
        backward.insert(0, transfer.pass_backward(right, backward[0]))
    return [
        (part, links, hmm.decode(likelihoods(evidence[part], TAIL)[0], links, *messages))
        for part, links, *messages in zip(parts, chains, forward, backward, strict=True)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_emissions(seed):
    evidence, _ = random_chain(seed)
    wanted = reference.log_likelihoods(evidence.counts_ts, evidence.expected_ts, evidence.dispersion_ts, TAIL)
    assert_allclose(log_likelihoods(evidence, TAIL), wanted, rtol=1e-3, atol=2e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sets(st.integers(1, 699), max_size=5))
def test_posterior_is_exact_wherever_blocks_are_cut(seed, cuts):
    evidence, chain = random_chain(seed, 700)
    copies = np.concatenate([decoded.copies_ts for *_, decoded in decode_in_blocks(evidence, chain, cuts)])
    logs = log_likelihoods(evidence, TAIL).astype(float)
    for s in range(5):
        wanted = reference.posterior(logs[:, :, s], chain.stay_t, chain.prior_jcs[chain.kind_t, :, s]) @ np.arange(6)
        assert_allclose(copies[:, s], wanted, atol=2e-5)


def test_transfer_skips_the_middle_of_a_long_block():
    evidence, chain = random_chain(0, 3000)
    asked = []
    transfer.transfer_matrix(lambda rows: asked.append(rows) or likelihoods(evidence[rows], TAIL)[0], chain)
    assert sum(rows.stop - rows.start for rows in asked) < 1100


def test_likelihood_and_expected_draws():
    evidence, chain = random_chain(1)
    likelihood, best = likelihoods(evidence, TAIL)
    decoded = hmm.decode(likelihood, chain)
    wanted = [reference.log_total(*dense(evidence, chain, s)) for s in range(5)]
    assert_allclose((np.log(decoded.marginal_ts) + best).sum(axis=0), wanted, rtol=1e-4, atol=1e-3)
    # Without data, the draws are those of the prior.
    draws = (1 - chain.stay_t) @ chain.prior_jcs[chain.kind_t, :, 1]
    assert_allclose(decoded.draws_jcs[:, :, 1].sum(axis=0), draws, rtol=1e-4)


@pytest.mark.parametrize(("seed", "cuts"), [(0, []), (1, [7, 8, 31]), (2, range(1, 60))])
def test_qualities_are_exact_chances(seed, cuts):
    evidence, chain = random_chain(seed, 60)
    ploidy = np.tile(PLOIDY.astype(F32), (60, 1))
    cells = [
        Candidates.of(np.arange(60)[part], evidence[part], ploidy[part], links, decoded, TAIL)
        for part, links, decoded in decode_in_blocks(evidence, chain, cuts)
    ]
    segments = find_segments(Candidates.join(cells))
    assert len(segments.cn) >= 4
    for i in range(len(segments.cn)):
        call, states = segments[i], np.arange(6)
        problem = dense(evidence, chain, call.sample)
        side = np.sign(states - call.ploidy) == np.sign(call.cn - call.ploidy)

        def log_chance(*rules, problem=problem):
            allowed = np.ones((60, 6), bool)
            for rows, kept in rules:
                allowed[rows] = kept
            return reference.log_chance(allowed, *problem)

        neutral = log_chance((slice(call.first, call.stop), states == call.ploidy))
        assert call.quality == pytest.approx(-PHRED * neutral, rel=1e-3, abs=0.01)
        for inside, outside, quality in [
            (call.first, call.first - 1, call.start_quality),
            (call.stop - 1, call.stop, call.end_quality),
        ]:
            wrong = [log_chance((inside, ~side))]
            if 0 <= outside < 60 and chain.stay_t[max(inside, outside)] > 0:
                wrong += [log_chance(([inside, outside], states == c)) for c in states[side]]
            assert quality == pytest.approx(-PHRED * logsumexp(wrong), rel=1e-3, abs=0.01)
        whole = problem[0][call.first : call.stop].sum(axis=0) + np.log(problem[2][call.first])
        other = logsumexp(whole[(states != call.cn) & (states != call.ploidy)]) - logsumexp(
            whole[states != call.ploidy]
        )
        other = np.logaddexp(neutral, np.log1p(-np.exp(neutral)) + other)
        assert segments.cn_quality[i] == pytest.approx(-PHRED * other, rel=1e-3, abs=0.01)


def test_priors_are_hardy_weinberg():
    prior = copy_priors(np.array([[0, 1, 2]]), np.array([0.3]), np.array([0.1]), 0 * START_RATES)[0].T
    assert_allclose(prior, [[1, 0, 0, 0, 0, 0], [0.3, 0.6, 0.1, 0, 0, 0], [0.09, 0.36, 0.42, 0.12, 0.01, 0]], atol=1e-6)


def test_calls_that_overlap_by_half_share_a_site():
    calls = [
        (10, 20, 1, 1),
        (10, 20, 1, 1),
        (12, 24, 1, 1),
        (10, 20, 0, 1),
        (10, 12, 1, 1),
        (9, 19, 1, 0),
        (50, 51, 1, 0),
    ]
    first, stop, is_loss, passes = np.array(calls).T
    site, example = group_calls(first, stop, is_loss > 0, passes > 0)
    assert (list(site), list(example)) == ([2, 2, 2, 1, 0, 2, -1], [4, 3, 0])
