"""Launches kernels on a GPU. This module is imported only when one is to be used."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from covmodel.core.translation import OPTIONS, PRELUDE, ArgumentType, translate

THREADS_PER_BLOCK = 128  # of CUDA: four warps, a common choice that has not been tuned
WARP_THREADS = 32
MAX_GRID_ROWS = 65_535  # CUDA's limit for a grid's second axis
PROOF_SIZE = 40  # more than a warp, and small enough that the proof's sums are exact

lanes = range  # as in `kernels`, which imports this module


@dataclass(frozen=True)
class Launch:
    """All that CUDA needs to run a kernel once."""

    code: str
    grid: tuple[int, int]  # of thread blocks, along the lanes and the rows
    block: tuple[int, int]  # of threads, likewise
    arguments: tuple[Any, ...]


class GpuKernel:
    """A kernel for the GPU. CuPy compiles it for each set of argument types, and keeps the machine code on disk."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self._code_by_types: dict[tuple[ArgumentType, ...], str] = {}
        self._compiled_by_code: dict[str, Any] = {}

    def plan(self, *arguments: Any) -> Launch:
        """Return a launch with a thread for each row and lane of the first argument."""
        values = tuple(map(_as_numba_sees_it, arguments))
        types = tuple((value.dtype, value.ndim) for value in values)
        if types not in self._code_by_types:
            self._code_by_types[types] = translate(self.function, types)
        code = self._code_by_types[types]
        # Without a loop that shares out an axis, all threads along it would do the same work.
        n_lanes = values[0].shape[-1] if "threadIdx.x" in code else 1
        n_rows = values[0].shape[0] if "threadIdx.y" in code else 1
        width = n_lanes if n_lanes < WARP_THREADS else math.ceil(n_lanes / WARP_THREADS) * WARP_THREADS
        width = min(width, THREADS_PER_BLOCK)
        height = min(THREADS_PER_BLOCK // width, n_rows)
        grid = (math.ceil(n_lanes / width), min(math.ceil(n_rows / height), MAX_GRID_ROWS))
        return Launch(code=code, grid=grid, block=(width, height), arguments=values)

    def __call__(self, *arguments: Any) -> None:
        """Start the kernel on this thread's stream."""
        launch = self.plan(*arguments)
        if launch.code not in self._compiled_by_code:
            name = self.function.__name__
            self._compiled_by_code[launch.code] = cupy.RawKernel(PRELUDE + launch.code, name, OPTIONS)
        self._compiled_by_code[launch.code](launch.grid, launch.block, launch.arguments)


def _as_numba_sees_it(argument: Any) -> Any:
    """Return an array as it is, and a number with the type in which kernels compute with it."""
    if isinstance(argument, bool | np.bool_):
        return np.bool_(argument)
    if isinstance(argument, int | np.integer) and not isinstance(argument, np.uint64):
        return np.int64(argument)
    if isinstance(argument, float):
        return np.float64(argument)
    if not argument.ndim and not isinstance(argument, np.generic):
        raise TypeError("A kernel takes no array without axes. Pass a number.")
    return argument


def _add_lane_numbers(values_ij: Any, step: Any) -> None:
    for j in lanes(values_ij.shape[1]):
        for i in range(values_ij.shape[0]):
            values_ij[i, j] += step * j


def prove_gpu() -> None:
    """Take a product and run a kernel on the GPU, and raise an error unless both work and give the right numbers."""
    values_ij = np.tri(PROOF_SIZE, dtype=np.float32)
    wanted_ij = values_ij @ values_ij
    _add_lane_numbers(wanted_ij, 3)
    found_ij = cupy.asarray(values_ij) @ cupy.asarray(values_ij)
    GpuKernel(_add_lane_numbers)(found_ij, 3)
    # The copy of a transposed array runs one of CuPy's own kernels, which need CUDA's headers.
    if not np.array_equal(found_ij.T.copy().get(), wanted_ij.T):
        raise RuntimeError("a trial on the GPU gave wrong numbers")
