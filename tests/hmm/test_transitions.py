"""The HMM's priors, its chance of keeping a state, and the update of the rates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.hmm.transitions import MAX_RATES, START_RATES, copy_priors, stay_chances, update_rates


def test_priors_have_hardy_weinberg_proportions():
    prior_jcs = copy_priors(np.array([[0, 1, 2]]), loss_j=np.array([0.3]), gain_j=np.array([0.1]), rates=np.zeros(6))
    wanted_sc = [[1, 0, 0, 0, 0, 0], [0.3, 0.6, 0.1, 0, 0, 0], [0.09, 0.36, 0.42, 0.12, 0.01, 0]]
    assert_allclose(prior_jcs[0].T, wanted_sc, atol=1e-6)


def test_stay_falls_with_the_gap_and_ends_at_every_break():
    # Row 1 overlaps row 0, and row 2 lies 70 kb on. Then come a gap of 2 Mb, a new contig and a skipped row.
    contig_t = np.array([0, 0, 0, 0, 1, 1, 1])
    start_t = np.array([0, 50, 70_150, 2_000_000, 0, 100, 200])
    rows = np.array([0, 1, 2, 3, 4, 6])

    stay_n = stay_chances(rows, contig_t, start_t, start_t + 100)

    assert_allclose(stay_n, [0, 0.7, 0.7 / np.e, 0, 0, 0], rtol=1e-6)


def test_rates_start_at_the_prior_and_follow_the_draws_within_their_bounds():
    assert_allclose(update_rates(np.zeros(6), 100_000), START_RATES)

    rates_c = update_rates(np.array([0, 2e4, 9.88e6, 1e5, 0, 0]), 100_000)

    assert rates_c[0] == pytest.approx(START_RATES[0] / 10)
    assert rates_c[1] == pytest.approx(0.002, rel=0.01)
    assert rates_c[2] == 0
    assert rates_c[3] == MAX_RATES[3]


def test_a_panel_without_events_still_expects_one():
    no_events_c = np.array([0, 0, 1e7, 0, 0, 0])
    assert_allclose(update_rates(no_events_c, 300), START_RATES / 2)
    assert_allclose(update_rates(no_events_c, 200_000), START_RATES / 10)
