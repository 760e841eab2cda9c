"""The update of the tails, on noise whose tails are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.hmm.tails import Misfits, fit_tails
from tests.support.chains import even_evidence

N_SAMPLES = 10
SD = 0.05


def misfits_of(degrees):
    """Return the misfits of deep samples whose log ratios are SD times Student's t."""
    deviate_ts = np.random.default_rng(0).standard_t(degrees, (20_000, N_SAMPLES))
    evidence = even_evidence(1e5 * np.exp(SD * deviate_ts), expected=1e5, dispersion=SD**2)
    ploidy_ts = np.full(deviate_ts.shape, 2, np.float32)
    return Misfits.of(evidence, ploidy_ts, copies_ts=ploidy_ts)


def test_heavy_tails_are_recovered():
    tail_s = fit_tails(misfits_of(12).deviate_sj, np.ones(N_SAMPLES))
    assert_allclose(tail_s, 12, rtol=0.25)


def test_a_small_cohort_cannot_claim_light_tails_and_a_large_model_can():
    histogram_sj = misfits_of(10_000).deviate_sj
    assert fit_tails(histogram_sj, np.ones(N_SAMPLES)).max() < 33
    assert fit_tails(histogram_sj, np.zeros(N_SAMPLES), known=(80, 500)).min() > 60


def test_noise_is_the_standard_deviation_of_the_log_ratios():
    assert misfits_of(10_000).noise_s == pytest.approx(SD, rel=0.05)
