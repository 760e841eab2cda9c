"""A cell's likelihood against the dense reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em.cells import linearize
from tests.support import reference


@pytest.mark.parametrize("scale", [0.001, 0.1, 1.5])
def test_gain_is_the_rise_in_the_negative_binomial_likelihood(scale):
    cells, targets, samples, _ = reference.random_problem(0)
    shift_ts = np.random.default_rng(0).normal(0, scale, cells.counts_ts.shape).astype(np.float32)
    around = reference.linearize(cells, targets.coefficient_tp, targets.noise_t, samples)
    wanted_ts = reference.likelihood_gain(around, shift_ts.astype(float))

    gain_ts = linearize(cells, targets, samples).gain(shift_ts)

    assert_allclose(gain_ts, wanted_ts, rtol=2e-3, atol=2e-3 * scale)


def test_shortfall_never_exceeds_its_bound():
    cells, targets, samples, _ = reference.random_problem(0)
    shift_ts = np.random.default_rng(0).uniform(-1.9, 1.9, cells.counts_ts.shape).astype(np.float32)
    around = linearize(cells, targets, samples)

    shortfall_ts = around.score_ts * shift_ts - around.gain(shift_ts)

    assert (shortfall_ts <= around.most_shortfall(shift_ts) + 1e-4).all()
