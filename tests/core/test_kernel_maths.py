"""The kernels' own exponential and logarithm against NumPy's."""

import numpy as np
from numpy.testing import assert_allclose

from covmodel.core.kernels import exp, log

POWERS = np.linspace(-79, 79, 2001, dtype=np.float32)


def test_exp_is_good_to_float32_rounding():
    assert_allclose([exp(x) for x in POWERS], np.exp(POWERS.astype(float)), rtol=3e-7)


def test_log_is_good_to_float32_rounding_even_near_one():
    values = np.r_[np.exp(POWERS), 1 + POWERS / np.float32(1e4)]
    assert_allclose([log(x) for x in values], np.log(values.astype(float)), rtol=5e-7)
