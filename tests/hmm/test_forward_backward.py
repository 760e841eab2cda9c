"""Forward-backward, within a block and across borders, against the dense reference."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from covmodel.hmm.emissions import likelihoods, log_likelihoods
from covmodel.hmm.forward_backward import decode
from covmodel.hmm.transfer import transfer_matrix
from tests.support.chains import (
    N_SAMPLES,
    SAMPLE_WITHOUT_DATA,
    TAIL_S,
    decode_in_blocks,
    dense_chain,
    random_chain,
    reference_logs,
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), cuts=st.sets(st.integers(1, 699), max_size=5))
def test_posterior_is_exact_wherever_blocks_are_cut(seed, cuts):
    evidence, chain = random_chain(seed, 700)

    blocks = decode_in_blocks(evidence, chain, cuts)

    copies_ts = np.concatenate([block.decoded.copies_ts for block in blocks])
    logs_tcs = log_likelihoods(evidence, TAIL_S)
    for s in range(N_SAMPLES):
        wanted_t = dense_chain(logs_tcs, chain, s).posterior() @ np.arange(6)
        assert_allclose(copies_ts[:, s], wanted_t, atol=2e-5)


def test_transfer_skips_the_middle_of_a_long_block():
    evidence, chain = random_chain(0, 3000)
    lengths = []

    def likelihoods_of(targets):
        lengths.append(targets.stop - targets.start)
        return likelihoods(evidence[targets], TAIL_S)[0]

    transfer_matrix(likelihoods_of, chain)

    assert sum(lengths) < 1100


def test_marginals_multiply_to_the_likelihood_of_the_chain():
    evidence, chain = random_chain(1)
    likelihood_tcs, best_ts = likelihoods(evidence, TAIL_S)

    decoded = decode(likelihood_tcs, chain)

    logs_tcs = reference_logs(evidence)
    wanted_s = [dense_chain(logs_tcs, chain, s).log_total() for s in range(N_SAMPLES)]
    assert_allclose((np.log(decoded.marginal_ts) + best_ts).sum(axis=0), wanted_s, rtol=1e-4, atol=1e-3)


def test_draws_without_data_are_those_of_the_prior():
    evidence, chain = random_chain(1)
    likelihood_tcs, _ = likelihoods(evidence, TAIL_S)

    decoded = decode(likelihood_tcs, chain)

    wanted_c = (1 - chain.stay_t) @ chain.prior_jcs[chain.kind_t, :, SAMPLE_WITHOUT_DATA]
    assert_allclose(decoded.draws_jcs[:, :, SAMPLE_WITHOUT_DATA].sum(axis=0), wanted_c, rtol=1e-4)
