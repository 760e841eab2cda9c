"""The power of a single target, against the share of simulated deletions that the HMM passes."""

import numpy as np
import pytest

from covmodel.hmm.forward_backward import decode
from covmodel.hmm.power import deletion_power
from covmodel.hmm.transitions import START_RATES, Chain, copy_priors
from tests.support.chains import even_evidence

F32 = np.float32
N_SAMPLES = 4000


@pytest.mark.parametrize(
    ("expected", "dispersion", "tail", "ploidy"),
    [(60, 0.002, 100, 2), (250, 0.005, 30, 2), (1000, 0.02, 30, 2), (1000, 0.015, 30, 2), (400, 0.002, 10, 3)],
)
def test_power_is_near_the_share_of_deletions_that_pass(expected, dispersion, tail, ploidy):
    rng = np.random.default_rng(0)
    lost_mean = expected * (ploidy - 1) / 2
    counts_ts = rng.poisson(lost_mean * rng.gamma(1 / dispersion, dispersion, (1, N_SAMPLES)))
    counts_ts[0, 0] = -1
    evidence = even_evidence(counts_ts, expected, dispersion)
    ploidy_ts = np.full((1, N_SAMPLES), ploidy, F32)
    tail_s = np.full(N_SAMPLES, tail, F32)
    prior_jcs = copy_priors(ploidy_ts, np.zeros(1), np.zeros(1), START_RATES)
    chain = Chain(
        stay_t=np.zeros(1, F32),
        kind_t=np.zeros(1, np.int64),
        prior_jcs=prior_jcs,
        ploidy_js=ploidy_ts.astype(np.int8),
        is_rare_j=np.ones(1, bool),
    )
    joint_cs = prior_jcs[0] * evidence.likelihoods(tail_s)[:, 0]
    passes_s = joint_cs[ploidy] / joint_cs.sum(axis=0) <= 0.1

    percent_s = deletion_power(evidence, ploidy_ts, decode(evidence, chain, tail_s).loss_odds_ts, tail_s)[0]

    assert percent_s[0] == 0
    assert 5 < percent_s[1] < 95
    # The approximation is best at 50%, and errs towards 50% on either side.
    passed_percent = 100 * passes_s.mean()
    assert percent_s[1] == pytest.approx(passed_percent, abs=2 + abs(passed_percent - 50) / 4)
