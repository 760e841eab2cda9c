"""The power of a single target, against the share of simulated deletions that the HMM passes."""

import numpy as np
import pytest
from scipy.stats import norm

from covmodel.hmm.emissions import Evidence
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


@pytest.mark.parametrize("ploidy", [1, 2, 4])
def test_power_follows_its_formula(ploidy):
    rng = np.random.default_rng(0)

    def log_uniform(low, high, shape=(100, 200)):
        return np.exp(rng.uniform(np.log(low), np.log(high), shape)).astype(F32)

    evidence = Evidence(
        counts_ts=np.ones((100, 200), np.int32),
        expected_ts=log_uniform(0.1, 1e5),
        dispersion_ts=log_uniform(1e-4, 2),
        leak_t=log_uniform(0.01, 0.8, 100) * (np.arange(100) < 30),
    )
    odds_ts = log_uniform(1e-12, 1)
    tail_s = log_uniform(8, 128, 200)

    dispersion = evidence.dispersion_ts.astype(float)
    leak = evidence.leak_t[:, None].astype(float)
    neutral = evidence.expected_ts * (leak + (1 - leak) * ploidy / 2)
    lost = evidence.expected_ts * (leak + (1 - leak) * max(ploidy - 1, 0.01) / 2)
    growth = np.log1p(dispersion * neutral) - np.log1p(dispersion * lost)
    separation = 2 * (lost * np.log(lost / neutral) + (lost + 1 / dispersion) * growth)
    needed = np.expm1(2 * np.log(9 / odds_ts.astype(float)) / (tail_s + 1))
    slack = separation - needed * tail_s
    discriminant = separation + needed * slack
    threshold = slack / (np.sqrt(separation) + np.sqrt(discriminant.clip(0)))
    skewness = (1 + 2 * dispersion * lost) / np.sqrt(lost.clip(1) * (1 + dispersion * lost))
    plain_ts = 100 * norm.cdf(threshold + skewness / 6) * (discriminant > 0)

    error_ts = np.abs(deletion_power(evidence, np.full((100, 200), ploidy, F32), odds_ts, tail_s) - plain_ts)
    assert error_ts.mean() < 0.2
    # The formula jumps where no count can pass, so a cell there may fall on the other side.
    assert np.quantile(error_ts, 0.99) < (2 if ploidy == 1 else 0.6)
