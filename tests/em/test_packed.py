"""Packed symmetric matrices against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covmodel.em import packed


@pytest.mark.parametrize("size", [1, 2, 7, 33])
def test_inverse_and_solution_match_numpy(size):
    rng = np.random.default_rng(size)
    vectors_np = rng.normal(size=(90, size)).astype(np.float32)
    weight_nt = rng.random((90, 19)).astype(np.float32)
    right_pt = rng.normal(size=(size, 19)).astype(np.float32)
    inverse_tpp = np.linalg.inv(np.einsum("ni,nj,nt->tij", vectors_np.astype(float), vectors_np, weight_nt))

    matrix_qt = packed.outer_products(vectors_np) @ weight_nt
    solution_pt = packed.invert_and_solve(matrix_qt, right_pt)

    assert_allclose(packed.unpack(matrix_qt), inverse_tpp, atol=1e-6)
    assert_allclose(solution_pt, np.einsum("tij,jt->it", inverse_tpp, right_pt), atol=1e-5)
