"""Many small symmetric matrices, each stored as its lower triangle, row by row, along a first axis q.

Sums of weighted outer products are then one matrix product, and the matrices fill the SIMD lanes.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from covmodel.core.arrays import F32, Array
from covmodel.core.device import array_module
from covmodel.core.kernels import Kernel, lanes, scalar

# The least pivot, as a share of its diagonal entry. By judgement: about a hundred times float32's rounding, which
# could otherwise make a matrix indefinite.
MIN_PIVOT = F32(1e-5)


@cache
def triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column of each packed entry."""
    row_q, column_q = np.tril_indices(size)
    return row_q, column_q


def is_diagonal(size: int) -> np.ndarray:
    """Return whether each packed entry lies on the diagonal."""
    row_q, column_q = triangle(size)
    return row_q == column_q


def outer_products(vectors_np: Array) -> Array:
    """Return the packed outer product of each row with itself, as entries x rows."""
    xp = array_module(vectors_np)
    vectors_pn = xp.ascontiguousarray(vectors_np.T)
    size = len(vectors_pn)
    outer_qn = xp.empty((size * (size + 1) // 2, len(vectors_np)), vectors_np.dtype)
    for row in range(size):
        first = row * (row + 1) // 2
        xp.multiply(vectors_pn[row], vectors_pn[: row + 1], out=outer_qn[first : first + row + 1])
    return outer_qn


def unpack(packed: np.ndarray) -> np.ndarray:
    """Return the full matrices, on the last two axes."""
    size = math.isqrt(2 * len(packed))
    row_q, column_q = triangle(size)
    entries = np.moveaxis(packed, 0, -1)
    full = np.empty((*packed.shape[1:], size, size), packed.dtype)
    full[..., row_q, column_q] = entries
    full[..., column_q, row_q] = entries
    return full


def invert_and_solve(matrix_qt: Array, vector_pt: Array, pivot_pt: Array = None) -> Array:
    """Replace positive definite matrices by their inverses, and return each inverse times its vector.

    The inverse grows by bordering. Let B be the inverse of the first i rows and columns. If row i has the entries
    `border`, and then `corner` on the diagonal:

        product = B border
        pivot = corner - border . product

        inverse of i + 1 rows = | B + product product' / pivot    -product / pivot |
                                | -product' / pivot               1 / pivot        |

    `pivot_pt`, if it is given, is filled with the pivots. Their product is the determinant.
    """
    xp = array_module(vector_pt)
    vector_pt = xp.ascontiguousarray(vector_pt)
    solution_pt = xp.empty_like(vector_pt)
    if pivot_pt is None:
        pivot_pt = xp.empty_like(vector_pt)
    _invert_and_solve(matrix_qt, vector_pt, solution_pt, pivot_pt, xp.empty_like(vector_pt))
    return solution_pt


@scalar
def _place(row: Any, column: Any) -> Any:
    """Return where an entry of the lower triangle lies on the packed axis."""
    return row * (row + 1) // 2 + column


@Kernel
def _invert_and_solve(
    matrix_qt: Array, vector_pt: Array, solution_pt: Array, pivot_pt: Array, scratch_pt: Array
) -> None:
    size, n_matrices = vector_pt.shape
    for i in range(size):
        # The product, in the first i rows of the scratch.
        for j in range(i):
            product = scratch_pt[j]
            for t in lanes(n_matrices):
                product[t] = 0
            for k in range(i):
                entry = matrix_qt[_place(max(j, k), min(j, k))]
                border = matrix_qt[_place(i, k)]
                for t in lanes(n_matrices):
                    product[t] += entry[t] * border[t]

        # The pivot, whose inverse is the new corner.
        pivot = pivot_pt[i]
        corner = matrix_qt[_place(i, i)]
        for t in lanes(n_matrices):
            pivot[t] = corner[t]
        for j in range(i):
            product = scratch_pt[j]
            border = matrix_qt[_place(i, j)]
            for t in lanes(n_matrices):
                pivot[t] -= product[t] * border[t]
        for t in lanes(n_matrices):
            pivot[t] = max(pivot[t], MIN_PIVOT * corner[t])
            corner[t] = F32(1) / pivot[t]

        # The new border, and what it adds to B.
        for j in range(i):
            product = scratch_pt[j]
            border = matrix_qt[_place(i, j)]
            for t in lanes(n_matrices):
                border[t] = -product[t] * corner[t]
            for k in range(j + 1):
                entry = matrix_qt[_place(j, k)]
                other_product = scratch_pt[k]
                for t in lanes(n_matrices):
                    entry[t] -= border[t] * other_product[t]

    for j in range(size):
        solution = solution_pt[j]
        for t in lanes(n_matrices):
            solution[t] = 0
        for k in range(size):
            entry = matrix_qt[_place(max(j, k), min(j, k))]
            vector = vector_pt[k]
            for t in lanes(n_matrices):
                solution[t] += entry[t] * vector[t]
