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
from covmodel.core.numba_pipeline import LeanCompiler

rows = range
lanes = range

# No "reassoc": it would undo the range reduction in `exp`. No "arcp": its reciprocals differ between makes of CPU.
_FAST_MATH = {"nnan", "ninf", "nsz", "contract"}
_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": LeanCompiler,
}


def scalar(function: Callable[..., Any]) -> Any:
    """Compile a function of numbers that kernels may call. It is inlined into them."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a loop for the CPU alone. Its machine code is kept on disk wherever some folder can be written."""
    return cached(numba.njit(nogil=True, **_OPTIONS)(function))


@compiled
def _nothing() -> None:
    pass


def load_compiler() -> None:
    """Make this process's first compiled call. It costs most of a second, which other work can overlap."""
    _nothing()


def _reinterpret(source: Any, target: Any) -> Any:
    """Return a compiled function that reads the bits of a `source` number as a `target` number."""

    @intrinsic
    def cast(_typing_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return cast


def pointer_to(kind: Any) -> Any:
    """Return a compiled function that turns an address into a pointer. Unlike an array, that costs nothing to index."""
    pointer = numba.types.CPointer(kind)

    @intrinsic
    def cast(_typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(pointer))

        return pointer(address), generate

    return cast


@intrinsic
def opaque(_typing_context: Any, _index: Any) -> Any:
    """Return an index unchanged, but hide from the compiler where it came from.

    Otherwise LLVM would check once for all rows that arrays do not overlap, and fall back to scalar code if rows
    interleave.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        index_type = arguments[0].type
        # This assembly has no instruction. Its constraint says that the output is in the input's register.
        return builder.asm(ir.FunctionType(index_type, [index_type]), "", "=r,0", arguments, False)

    return numba.uintp(numba.intp), generate


bits_of = _reinterpret(numba.float32, numba.int32)
float_of = _reinterpret(numba.int32, numba.float32)

# A float32 has this many bits of mantissa, below an exponent to which this bias has been added.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_SQRT_HALF_BITS = int(F32(math.sqrt(0.5)).view(np.int32))
_MAX_POWER = F32(80)  # e to this power and its reciprocal are well inside the range of float32
_LOG2_E = F32(1.4426950408889634)
_LN_2 = F32(0.6931471805599453)
# ln 2 is the first of these less the second. The first has so few bits that its small multiples are exact.
_LN_2_COARSE = F32(0.693359375)
_LN_2_EXCESS = F32(2.1219444005469057e-4)


@scalar
def exp(x: Any) -> Any:
    """Return e to the power of x, good to float32 rounding. Unlike the C library's `exp`, this one vectorizes.

    It takes out a whole power of two, and sums the Taylor series of the rest.
    """
    x = min(max(x, -_MAX_POWER), _MAX_POWER)
    twos = np.floor(x * _LOG2_E + F32(0.5))
    x = (x - twos * _LN_2_COARSE) + twos * _LN_2_EXCESS
    tail = F32(1 / 24) + x * (F32(1 / 120) + x * (F32(1 / 720) + x * F32(1 / 5040)))
    series = F32(1) + x * (F32(1) + x * (F32(1 / 2) + x * (F32(1 / 6) + x * tail)))
    power_of_two = float_of(np.int32((np.int32(twos) + _EXPONENT_BIAS) << _MANTISSA_BITS))
    return series * power_of_two


@scalar
def log(x: Any) -> Any:
    """Return the natural logarithm of a positive x, good to float32 rounding. Unlike the C library's, it vectorizes.

    It takes out the power of two that leaves a mantissa m nearest to 1. Then log m = 2 artanh((m - 1) / (m + 1)).
    """
    bits = bits_of(x)
    twos = np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = float_of(np.int32(bits - (twos << _MANTISSA_BITS)))
    u = (mantissa - F32(1)) / (mantissa + F32(1))
    square = u * u
    series = F32(2) + square * (F32(2 / 3) + square * (F32(2 / 5) + square * (F32(2 / 7) + square * F32(2 / 9))))
    return u * series + F32(np.int32(twos)) * _LN_2


@scalar
def tally(counts: Any, index: Any, amount: Any) -> None:
    """Add to a count that many rows or lanes share. Counts are whole numbers, so the order does not matter."""
    counts[index] += amount


class Kernel:
    """Decorates a loop that runs on either device, and writes its results into the arrays that it is given."""

    def __init__(self, function: Callable[..., None]) -> None:
        update_wrapper(self, function)
        self.function = function

    @cached_property
    def cpu(self) -> Any:
        """The loop as Numba's function."""
        return compiled(self.function)

    @cached_property
    def gpu(self) -> Any:
        """The loop as a CUDA kernel."""
        from covmodel.core.cuda import GpuKernel

        return GpuKernel(self.function)

    def launch(self, first: Array, *others: Any) -> None:
        """Run the loop on the GPU."""
        self.gpu(first, *others)

    def __call__(self, first: Array, *others: Any) -> None:
        """Run the loop on the device that holds the first array."""
        if not first.size:
            return
        if is_on_gpu(first):
            self.launch(first, *others)
        else:
            self.cpu(first, *others)
