"""Many small symmetric matrices, each stored as its lower triangle, row by row, along the first axis.

Sums of weighted outer products are then one matrix product, and the matrices fill the SIMD lanes.
"""

import math
from functools import cache

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes

MIN_PIVOT = F32(1e-5)  # as a share of the diagonal. Rounding must not make a matrix indefinite.


@cache
def triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    row, column = np.tril_indices(size)
    return row, column


def diagonal(size: int) -> np.ndarray:
    return np.flatnonzero(np.equal(*triangle(size)))


def outer_products(vectors_np: Array) -> Array:
    """Of each row with itself: entries x rows."""
    xp = array_module(vectors_np)
    row, column = (xp.asarray(index) for index in triangle(vectors_np.shape[1]))
    vectors_pn = xp.ascontiguousarray(vectors_np.T)
    return vectors_pn[row] * vectors_pn[column]


def unpack(packed: np.ndarray) -> np.ndarray:
    """Full matrices, on the last two axes."""
    size = math.isqrt(2 * len(packed))
    row, column = triangle(size)
    full = np.empty((*packed.shape[1:], size, size), packed.dtype)
    full[..., row, column] = full[..., column, row] = np.moveaxis(packed, 0, -1)
    return full


@Kernel
def invert_and_solve(matrix_qt: Array, vector_pt: Array, solution_pt: Array, scratch_pt: Array) -> None:
    """Replace positive definite matrices by their inverses, and multiply the vectors by those.

    The inverse grows by bordering: row i joins the inverse of the first i rows through its Schur complement.
    """
    size, n = vector_pt.shape
    for i in range(size):
        row_i, pivot = i * (i + 1) // 2, scratch_pt[i]
        for j in range(i):
            product = scratch_pt[j]
            for t in lanes(n):
                product[t] = 0
            for k in range(i):
                entry, border = matrix_qt[max(j, k) * (max(j, k) + 1) // 2 + min(j, k)], matrix_qt[row_i + k]
                for t in lanes(n):
                    product[t] += entry[t] * border[t]
        corner = matrix_qt[row_i + i]
        for t in lanes(n):
            pivot[t] = corner[t]
        for j in range(i):
            product, border = scratch_pt[j], matrix_qt[row_i + j]
            for t in lanes(n):
                pivot[t] -= product[t] * border[t]
        for t in lanes(n):
            corner[t] = F32(1) / max(pivot[t], MIN_PIVOT * corner[t])
        for j in range(i):
            product, border = scratch_pt[j], matrix_qt[row_i + j]
            for t in lanes(n):
                border[t] = -product[t] * corner[t]
            for k in range(j + 1):
                entry, other = matrix_qt[j * (j + 1) // 2 + k], scratch_pt[k]
                for t in lanes(n):
                    entry[t] -= border[t] * other[t]
    for j in range(size):
        product = solution_pt[j]
        for t in lanes(n):
            product[t] = 0
        for k in range(size):
            entry, other = matrix_qt[max(j, k) * (max(j, k) + 1) // 2 + min(j, k)], vector_pt[k]
            for t in lanes(n):
                product[t] += entry[t] * other[t]
