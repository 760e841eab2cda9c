"""The widening of the predictions, on deviates whose correlation is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from covmodel.em.cells import Linearized
from covmodel.em.widening import NeighbourSums, update_widening

N_TARGETS = 5000


def cells_with(correlation):
    """Return three samples' cells with a deviation of 0.1, whose variance is half counting noise."""
    white_ts = np.random.default_rng(0).normal(size=(N_TARGETS, 3))
    deviate_ts = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white_ts, axis=0).astype(np.float32)
    ones_ts = np.ones_like(deviate_ts)
    return Linearized(log_mean_ts=ones_ts, weight_ts=100 * ones_ts, score_ts=10 * deviate_ts, saturation_ts=ones_ts / 2)


@pytest.mark.parametrize("correlation", [0, 0.04])
def test_usual_samples_are_not_widened(correlation):
    sums = NeighbourSums.of(cells_with(correlation), np.ones(N_TARGETS, bool))
    assert_allclose(update_widening(sums), 1, atol=0.01)


@pytest.mark.parametrize("cut", [1, 70, 71])
def test_widening_matches_the_reference_wherever_the_targets_are_cut(cut):
    around = cells_with(0.25)
    linked_t = np.arange(N_TARGETS) % 10 > 0
    sums = NeighbourSums.of(around[:cut], linked_t[:cut]) + NeighbourSums.of(around[cut:], linked_t[cut:])

    deviate_ts = around.score_ts.astype(float) / 10
    is_counted_ts = np.abs(deviate_ts) < 2.475
    deviate_ts *= is_counted_ts
    n_cells_s = is_counted_ts.sum(axis=0) + 1
    shift_s = deviate_ts.sum(axis=0) ** 2 / n_cells_s
    product_s = sum(deviate_ts[t] * deviate_ts[t - 1] for t in np.flatnonzero(linked_t))
    excess_s = (product_s - shift_s) / ((deviate_ts**2).sum(axis=0) - shift_s + 1) - 0.035 - 2 / np.sqrt(n_cells_s)
    assert_allclose(sums.product_s, product_s, rtol=1e-5)
    assert_allclose(update_widening(sums), 1 + 2 * (excess_s / 0.18) ** 2, rtol=1e-3)


def test_cnvs_that_are_not_yet_found_do_not_widen():
    around = cells_with(0)
    # A fifth of the targets are clipped, and the depth that they pull down shifts all the others.
    around.score_ts[:] = np.where(np.arange(N_TARGETS)[:, None] % 100 < 20, -25, around.score_ts + 6)
    assert_allclose(update_widening(NeighbourSums.of(around, np.ones(N_TARGETS, bool))), 1, atol=0.01)
