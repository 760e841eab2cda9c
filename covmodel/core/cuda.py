"""Kernels for CUDA. This module is imported only when one is launched."""

import math
from types import FunctionType
from typing import Any

from numba import cuda


def _rows(count: int) -> range:
    return range(cuda.blockIdx.y, count, cuda.gridDim.y)


def _lanes(count: int) -> range:
    return range(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x, count, cuda.gridDim.x * cuda.blockDim.x)


COUNTERPARTS = {
    "rows": cuda.jit(device=True)(_rows),
    "lanes": cuda.jit(device=True)(_lanes),
    "exp": math.exp,
    "log": math.log,
    "opaque": int,
}


def for_gpu(function: Any, *, device: bool = False) -> Any:
    """The same bytecode, with the names that it uses bound to their CUDA counterparts."""
    scope = function.__globals__ | COUNTERPARTS
    for name in set(function.__code__.co_names) - COUNTERPARTS.keys():
        if hasattr(scope.get(name), "py_func"):
            scope[name] = for_gpu(scope[name].py_func, device=True)
    return cuda.jit(device=device)(FunctionType(function.__code__, scope, function.__name__))
