"""Turns a kernel into CUDA C++ with CuPy's translator, `cupyx.jit`. All use of CuPy's private API is here.

CuPy and Numba read some Python differently. To CuPy, `True + True` is True, small integers overflow, and a float
cannot be stored among integers. So the source is first rewritten into calls of the functions here, which follow Numba.
"""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from covmodel.errors import DependencyError

TESTED_VERSION = "14.2"

try:
    from cupyx import jit
    from cupyx.jit._compile import _call_ufunc, transpile
    from cupyx.jit._cuda_types import CArray, Scalar, Tuple, void
    from cupyx.jit._interface import _JitRawKernel
    from cupyx.jit._internal_types import BuiltinFunc, Constant, Data
except ImportError as error:
    raise DependencyError.for_private_api("cupy-cuda12x", cupy.__version__, TESTED_VERSION, str(error)) from error

MODE = "numpy"  # CuPy's name for the rules by which a Python number has 64 bits, as it has in Numba
OPTIONS = ("-DCUPY_JIT_MODE", "--std=c++17")
# Translated code needs this before it.
PRELUDE = """
#include <cupy/carray.cuh>
#include <cupy/math_constants.h>
#define KERNEL extern "C" __global__
template <typename T, typename V> __device__ void store(T& place, V value) { place = (T)value; }
__device__ void tally(int& count, int amount) { atomicAdd(&count, amount); }
__device__ void tally(long long& count, long long amount) {
    atomicAdd((unsigned long long*)&count, (unsigned long long)amount);
}
"""

ArgumentType = tuple[np.dtype, int]  # the type of its numbers, and its number of axes, which is 0 for a plain number


def translate(function: Callable[..., None], types: Sequence[ArgumentType]) -> str:
    """Return a kernel, and the functions that it calls, as CUDA C++ for arguments of these types."""
    # Arrays count as strided. For a contiguous one, CuPy would assert the strides even of an axis of length 1.
    in_types = [CArray(dtype, n_axes, False, False) if n_axes else Scalar(dtype) for dtype, n_axes in types]
    code = transpile(_rewritten(function), ["KERNEL"], MODE, in_types, void).code
    return str(code).replace('#include "cupy/float16.cuh"', "")  # kernels use none of it, and it is slow to compile


class _Builtin(BuiltinFunc):
    """Decorates a function that takes the C++ of a call's arguments, with their types, and returns that of the call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def call(self, environment: Any, *arguments: Any) -> Any:
        return self.function(*(Data.init(argument, environment) for argument in arguments))


class _HashableTuple(Tuple):
    """The type of a tuple that can be passed to a function. CuPy hashes those types, but its own has no hash."""

    def __hash__(self) -> int:
        return hash(str(self))


def _cast(value: Any, dtype: Any) -> Any:
    return Data(f"(({Scalar(dtype)})({value.code}))", Scalar(dtype))


def _is_bool(value: Any) -> bool:
    return bool(value.ctype == Scalar(bool))


class _Widen(BuiltinFunc):
    """Gives a small integer the 64 bits in which Numba computes. A constant stays one, so it can index a tuple."""

    def call(self, _environment: Any, value: Any) -> Any:
        if isinstance(value, Constant):
            return Constant(int(value.obj)) if isinstance(value.obj, np.signedinteger) else value
        if isinstance(value.ctype, Scalar) and value.ctype.dtype.kind in "iu" and value.ctype.dtype.itemsize < 8:
            return _cast(value, np.int64)
        return value


class _Term(BuiltinFunc):
    """Makes a number of a boolean that starts a sum."""

    def call(self, _environment: Any, value: Any) -> Any:
        return _cast(value, np.int8) if isinstance(value, Data) and _is_bool(value) else value


class _Share(BuiltinFunc):
    """The rows or lanes that a thread takes, along one axis of the grid."""

    def __init__(self, axis: str) -> None:
        self.first = Data(f"((long long)blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis})", Scalar(np.int64))
        self.step = Data(f"(gridDim.{axis} * blockDim.{axis})", Scalar(np.uint32))

    def call(self, environment: Any, count: Any) -> Any:
        return jit.range.call(environment, self.first, count, self.step)


@_Builtin
def _variable(value: Any) -> Any:
    """Return a value as one that a variable can hold, even if it is a constant tuple."""
    return Data(value.code, _HashableTuple(value.ctype.types)) if isinstance(value.ctype, Tuple) else value


@_Builtin
def _shape(array: Any) -> Any:
    """Return an array's shape as an ordinary tuple. CuPy's own has numbers that C++ cannot mix with others."""
    n_axes = array.ctype.ndim(array).obj
    lengths = ", ".join(f"(long long){array.code}.shape()[{axis}]" for axis in range(n_axes))
    ctype = Tuple([Scalar(np.int64)] * n_axes)
    return Data(f"{ctype}({lengths})", ctype)


@_Builtin
def _store(place: Any, value: Any) -> Any:
    return Data(f"store({place.code}, {value.code})", void)


@_Builtin
def _tally(place: Any, amount: Any) -> Any:
    return Data(f"tally({place.code}, {_cast(amount, place.ctype.dtype).code})", void)


@_Builtin
def _invert(value: Any) -> Any:
    return Data(f"({'!' if _is_bool(value) else '~'}{value.code})", value.ctype)


@_Builtin
def _choose(condition: Any, first: Any, second: Any) -> Any:
    if first.ctype != second.ctype:
        dtype = np.result_type(first.ctype.dtype, second.ctype.dtype)
        first = _cast(first, dtype)
        second = _cast(second, dtype)
    return Data(f"({condition.code} ? {first.code} : {second.code})", first.ctype)


class _Fold(BuiltinFunc):
    """Applies one of CuPy's functions of two numbers to any number of them."""

    def __init__(self, ufunc: Any) -> None:
        self.ufunc = ufunc

    def call(self, environment: Any, *values: Any) -> Any:
        return reduce(lambda first, second: _call_ufunc(self.ufunc, (first, second), None, environment), values)


# What the functions that a kernel calls by these names are on a GPU.
COUNTERPARTS = {
    "lanes": _Share("x"),
    "rows": _Share("y"),
    "opaque": _variable,
    "bits_of": _Builtin(lambda value: Data(f"__float_as_int({value.code})", Scalar(np.int32))),
    "float_of": _Builtin(lambda bits: Data(f"__int_as_float((int)({bits.code}))", Scalar(np.float32))),
    "min": _Fold(cupy.fmin),  # unlike `minimum`, it spends no time on NaN
    "max": _Fold(cupy.fmax),
    "abs": cupy.absolute,
    "math.sqrt": cupy.sqrt,
    "math.exp": cupy.exp,
    "math.log": cupy.log,
    "np.floor": cupy.floor,
    "np.ceil": cupy.ceil,
    "np.rint": cupy.rint,
}
# The functions that rewriting brings in.
_ADDED = {
    "widen": _Widen(),
    "term": _Term(),
    "variable": _variable,
    "shape": _shape,
    "store": _store,
    "tally": _tally,
    "invert": _invert,
    "choose": _choose,
}


@cache
def _rewritten(function: Any) -> Any:
    """Return a function with the same meaning, in terms that CuPy reads as Numba reads the original."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    definition.returns = None
    rewriter = _Rewriter(function)
    source = ast.unparse(ast.fix_missing_locations(rewriter.visit(definition))) + "\n"
    # CuPy reads a function's source as a traceback does, through `linecache`.
    file_name = f"<{function.__module__}.{function.__qualname__} for CUDA>"
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    exec(compile(source, file_name, "exec"), rewriter.scope)
    return rewriter.scope[definition.name]


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function, and gathers in `scope` the globals that the new source needs."""

    def __init__(self, function: Any) -> None:
        self.scope = dict(function.__globals__)
        self._callees = COUNTERPARTS | _ADDED
        self._variables = function.__code__.co_varnames

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(self._cpp_name(node.arg))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._variables:
            return ast.Name(self._cpp_name(node.id), node.ctx)
        return self._call("widen", node) if isinstance(self.scope.get(node.id), np.integer) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return self._call("shape", node.value) if node.attr == "shape" else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self._call("widen", self.generic_visit(node))

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        (target,) = node.targets
        return self._assignment(target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        old_value = ast.parse(ast.unparse(node.target), mode="eval").body
        return self._assignment(node.target, self.visit(ast.BinOp(old_value, node.op, node.value)))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = self._call("term", node.left)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._call("invert", node.operand) if isinstance(node.op, ast.Invert) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return self._call("choose", node.test, node.body, node.orelse)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        comparisons: list[ast.expr] = [ast.Compare(left, [operator], [right]) for (left, right), operator in pairs]
        return ast.BoolOp(ast.And(), comparisons) if len(comparisons) > 1 else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        arguments = [self.visit(argument) for argument in node.args]
        if name == "tally":
            counts, index, amount = arguments
            return self._call("tally", ast.Subscript(counts, index), amount)
        if name in COUNTERPARTS:
            call = self._call(name, *arguments)
        elif hasattr(self.scope.get(name), "py_func"):  # a `scalar` helper
            self._callees[name] = _JitRawKernel(_rewritten(self.scope[name].py_func), MODE, True)
            call = self._call(name, *(self._call("variable", argument) for argument in arguments))
        else:
            call = ast.Call(node.func, arguments, node.keywords)
        return self._call("widen", call)

    def _assignment(self, target: ast.expr, value: ast.expr) -> ast.AST:
        if isinstance(target, ast.Subscript):
            return ast.Expr(self._call("store", self.generic_visit(target), value))
        return ast.Assign([self.visit(target)], self._call("variable", value))

    def _call(self, callee: str, *arguments: Any) -> ast.Call:
        name = f"cuda_{callee.replace('.', '_')}"
        self.scope[name] = self._callees[callee]
        return ast.Call(ast.Name(name), list(arguments), [])

    @staticmethod
    def _cpp_name(variable: str) -> str:
        """Return a name that no keyword or function of C++ has."""
        return f"py_{variable}"
