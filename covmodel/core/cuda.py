"""Compiles kernels for CUDA. This module is imported only when one is launched."""

import math
from types import FunctionType
from typing import Any

from numba import cuda


def _rows(count: int) -> range:
    """Return the rows that this GPU thread takes."""
    return range(cuda.blockIdx.y, count, cuda.gridDim.y)


def _lanes(count: int) -> range:
    """Return the lanes that this GPU thread takes."""
    first = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    step = cuda.gridDim.x * cuda.blockDim.x
    return range(first, count, step)


# What the names that a kernel imports from `kernels` mean on a GPU.
COUNTERPARTS = {
    "rows": cuda.jit(device=True)(_rows),
    "lanes": cuda.jit(device=True)(_lanes),
    "exp": math.exp,
    "log": math.log,
    "opaque": int,
}


def for_gpu(function: Any, *, device: bool = False) -> Any:
    """Return a CUDA kernel with the function's bytecode, in which each name is bound to its CUDA counterpart.

    With `device`, the result is a function that kernels can call, and that cannot be launched itself.
    """
    scope = function.__globals__ | COUNTERPARTS
    for name in set(function.__code__.co_names) - COUNTERPARTS.keys():
        is_compiled_for_cpu = hasattr(scope.get(name), "py_func")
        if is_compiled_for_cpu:
            scope[name] = for_gpu(scope[name].py_func, device=True)
    rebound = FunctionType(function.__code__, scope, function.__name__)
    return cuda.jit(device=device)(rebound)
