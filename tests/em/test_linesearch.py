"""The line search, on objectives whose peaks are known."""

import numpy as np
from numpy.testing import assert_allclose

from covmodel.em.linesearch import backtrack


def test_full_steps_that_pass_need_no_trial():
    lengths = backtrack(gain_at=None, slope=np.array([2.0, 4.0]), full_gain=np.array([1.0, 0.01]))
    assert list(lengths) == [1, 1]


def test_trials_interpolate_a_parabola_and_then_a_cubic():
    objectives = [
        lambda x: x - 2 * x**2,  # peaks at 1/4
        lambda x: x - 300 * x**3,  # peaks at 1/30
        lambda x: -x,  # only claims to rise
    ]
    trials = []

    def gain_at(which, lengths):
        trials.append(list(which))
        return np.array([objectives[i](length) for i, length in zip(which, lengths, strict=True)])

    full_gain = np.array([objective(1.0) for objective in objectives])
    lengths = backtrack(gain_at, np.ones(3), full_gain)

    assert_allclose(lengths, [1 / 4, 1 / 30, 0])
    assert trials[:3] == [[0, 1, 2], [1, 2], [2]]
