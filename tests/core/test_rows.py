"""Sums of rows, against NumPy."""

import numpy as np

from covmodel.core.arrays import F32
from covmodel.core.rows import row_sums, stretch_sums


def test_stretches_may_overlap_and_each_has_its_own_weights():
    values_ts = np.random.default_rng(0).random((9, 5), F32)
    sum_js = stretch_sums(values_ts, np.array([1, 2, 3, 4, 5, 6]), np.array([4, 0, 5]), np.array([7, 1, 7]))
    expected_js = [[1, 2, 3] @ values_ts[4:7], 4 * values_ts[0], [5, 6] @ values_ts[5:7]]
    np.testing.assert_allclose(sum_js, expected_js, rtol=1e-6)


def test_row_sums_keep_the_other_axes_even_if_one_is_empty():
    for shape in [(2, 3, 4), (0, 4), (4, 0)]:
        values = np.random.default_rng(0).random(shape)
        np.testing.assert_allclose(row_sums(values), values.sum(axis=-1))
