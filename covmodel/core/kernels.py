"""Per-cell loops that are written once and compiled for the device that holds their arrays.

A kernel loops over `rows(n)` and `lanes(n)`. On the CPU both are `range`, and the lanes become SIMD lanes. On a
GPU each thread takes its own share of them. So iterations of those loops must not depend on one another, and a
kernel's first argument has the rows on its first axis and the lanes on its last.
"""

import math
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from covmodel.core.arrays import F32, Array
from covmodel.core.device import is_on_gpu
from covmodel.core.numba_internals import cached

rows = range
lanes = range

THREADS_PER_BLOCK = 128
MAX_GRID_ROWS = 65_535
# No "reassoc": it would undo the range reduction in `exp`. No "arcp": its reciprocals differ between makes of CPU.
_FAST_MATH = {"nnan", "ninf", "nsz", "contract"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True}


def scalar(function: Callable[..., Any]) -> Any:
    """A function of numbers that kernels may call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def compiled(function: Callable[..., Any]) -> Any:
    """A loop for the CPU alone. Its machine code is kept on disk wherever some folder can be written."""
    return cached(numba.njit(**_OPTIONS)(function))


@compiled
def _nothing() -> None:
    pass


def load_compiler() -> None:
    """The first compiled call of a process costs most of a second, which other work can overlap."""
    _nothing()


def _reinterpret(source: Any, target: Any) -> Any:
    @intrinsic
    def cast(_typing_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return cast


@intrinsic
def opaque(_typing_context: Any, _index: Any) -> Any:
    """An index, hidden from the compiler.

    LLVM would check that arrays do not overlap once for all rows, and fall back to scalar code if rows interleave.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.asm(ir.FunctionType(arguments[0].type, [arguments[0].type]), "", "=r,0", arguments, False)

    return numba.uintp(numba.intp), generate


bits_of = _reinterpret(numba.float32, numba.int32)
float_of = _reinterpret(numba.int32, numba.float32)
_SQRT_HALF_BITS = int(F32(math.sqrt(0.5)).view(np.int32))


# The C library's exp and log take one number at a time. These series vectorize, and are good to float32 rounding.
@scalar
def exp(x: Any) -> Any:
    x = min(max(x, F32(-80)), F32(80))
    twos = np.floor(x * F32(1.4426950408889634) + F32(0.5))
    x = (x - twos * F32(0.693359375)) + twos * F32(2.1219444005469057e-4)
    tail = F32(1 / 24) + x * (F32(1 / 120) + x * (F32(1 / 720) + x * F32(1 / 5040)))
    series = F32(1) + x * (F32(1) + x * (F32(1 / 2) + x * (F32(1 / 6) + x * tail)))
    return series * float_of(np.int32((np.int32(twos) + 127) << 23))


@scalar
def log(x: Any) -> Any:
    bits = bits_of(x)
    twos = np.int32(bits - _SQRT_HALF_BITS) >> 23
    mantissa = float_of(np.int32(bits - (twos << 23)))
    u = (mantissa - F32(1)) / (mantissa + F32(1))
    square = u * u
    series = F32(2) + square * (F32(2 / 3) + square * (F32(2 / 5) + square * (F32(2 / 7) + square * F32(2 / 9))))
    return u * series + F32(np.int32(twos)) * F32(0.6931471805599453)


class Kernel:
    """Decorator for a loop that writes its results into the arrays that it is given."""

    def __init__(self, function: Callable[..., None]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.cpu = compiled(function)

    @cached_property
    def gpu(self) -> Any:
        from covmodel.core.cuda import for_gpu

        return for_gpu(self.function)

    def launch(self, first: Array, *others: Any) -> None:
        n_rows = min(len(first), MAX_GRID_ROWS) if "rows" in self.function.__code__.co_names else 1
        self.gpu[(math.ceil(first.shape[-1] / THREADS_PER_BLOCK), n_rows), THREADS_PER_BLOCK](first, *others)

    def __call__(self, first: Array, *others: Any) -> None:
        if first.size:
            (self.launch if is_on_gpu(first) else self.cpu)(first, *others)
