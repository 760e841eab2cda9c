"""A stand-in for CuPy that computes with NumPy and refuses what CuPy refuses, such as to mix in host arrays."""

import sys
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from covmodel.core import device
from covmodel.core.kernels import Kernel

REDUCTIONS = {"sum", "prod", "min", "max", "amin", "amax", "mean", "var", "std", "any", "all", "nansum", "nanmean"}
# CuPy's ufuncs have these methods, and no others.
UFUNC_METHODS = {
    "reduce": {"add", "multiply", "maximum", "minimum"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
    "at": {"add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"},
}

# The names of the module's functions and of the arrays' attributes that code has used. A test looks them up in CuPy.
used_functions = set()
used_attributes = set()


def pretend_gpu(monkeypatch, free_bytes, gpu_bytes=None):
    """Give this process a GPU whose arrays are the stand-in's, and whose kernels run on the CPU."""
    monkeypatch.setitem(sys.modules, "cupy", StrictCupy(free_bytes, gpu_bytes))
    monkeypatch.setattr(device, "why_no_gpu", lambda: None)
    monkeypatch.setattr(Kernel, "launch", lambda kernel, *arguments: compute(kernel.cpu, arguments, {}))


def unwrap(value, strict=True):
    """Return the NumPy arrays behind any device arrays in a value. If `strict`, a host array is refused."""
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, strict) for item in value)
    if strict and isinstance(value, np.ndarray):
        raise TypeError("A host array was passed to a device operation")
    return value


def wrap(value):
    """Return a result of NumPy's as device arrays. As in CuPy, a single number is an array too."""
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return value


def compute(function, arguments, options):
    """Call a function of NumPy's with device arrays. All that a GPU would do goes through here, or through `copy`."""
    host_arguments = unwrap(arguments)
    host_options = {name: unwrap(value) for name, value in options.items()}
    _refuse_as_cupy_does(function, host_arguments, host_options)
    return wrap(function(*host_arguments, **host_options))


def copy(values, dtype=None, order="C"):
    """Return a copy of some values, as one between the host and the device is."""
    return np.array(values, dtype, order=order)


def _refuse_as_cupy_does(function, arguments, options):
    name = getattr(function, "__name__", "")
    ufunc = getattr(function, "__self__", function)
    is_ufunc = isinstance(ufunc, np.ufunc)
    if (is_ufunc or name in REDUCTIONS) and options.keys() & {"where", "initial"}:
        raise TypeError(f"CuPy's {name} takes neither `where` nor `initial`")
    if is_ufunc and any(isinstance(argument, list) for argument in arguments):
        raise TypeError("CuPy's ufuncs take no lists")
    if is_ufunc and name in UFUNC_METHODS and ufunc.__name__ not in UFUNC_METHODS[name]:
        raise NotImplementedError(f"CuPy has no {ufunc.__name__}.{name}")
    if name == "at" and arguments[0].itemsize < 4:
        raise TypeError("CuPy's `at` takes no small integers")
    if name == "interp" and not all(array.flags.c_contiguous for array in arguments[:3]):
        raise NotImplementedError("CuPy's interp takes only C-contiguous arrays")
    if name == "take" and "mode" in options:
        raise TypeError("CuPy's take has no `mode`")
    if name in ("sort", "argsort") and (options.get("kind", "stable") != "stable" or "stable" in options):
        raise ValueError("CuPy sorts in one way only")
    if name == "bincount" and not arguments[0].size:
        raise ValueError("CuPy's bincount takes no empty array")


class _Function:
    """A function or submodule of NumPy's, as one that takes and gives device arrays."""

    def __init__(self, function):
        self._function = function

    def __call__(self, *arguments, **options):
        return compute(self._function, arguments, options)

    def __getattr__(self, name):
        return _Function(getattr(self._function, name))


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that stands for one on a GPU. NumPy can reach its values only through `get`."""

    __cuda_array_interface__ = None

    def __init__(self, host):
        self.host = host

    def get(self):
        return copy(self.host)

    def __array__(self, *arguments, **options):
        raise TypeError("A device array was passed to a host operation")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return compute(getattr(ufunc, method), arguments, options)

    def __array_function__(self, function, types, arguments, options):
        if function is not np.concatenate:  # CuPy takes more, but block code names its array module for the others
            return NotImplemented
        return compute(function, arguments, options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        used_attributes.add(name)
        return _Function(value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return compute(self.host.__getitem__, (index,), {})

    def __setitem__(self, index, value):
        compute(self.host.__setitem__, (index, value), {})

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self.host)

    def __float__(self):
        return float(self.host)

    def __int__(self):
        return int(self.host)


class _Stream(nullcontext):
    def __init__(self, non_blocking):
        super().__init__()

    def synchronize(self):
        pass


class StrictCupy(ModuleType):
    """The `cupy` module of a machine with one GPU."""

    def __init__(self, free_bytes, gpu_bytes=None):
        super().__init__("cupy")
        card = SimpleNamespace(mem_info=(free_bytes, gpu_bytes or free_bytes), pci_bus_id="0")
        memory_pool = SimpleNamespace(free_bytes=lambda: 0)
        self.cuda = SimpleNamespace(Device=lambda: card, Stream=_Stream)
        self.get_default_memory_pool = lambda: memory_pool
        self.ndarray = DeviceArray

    def asarray(self, values, dtype=None, order="K"):
        """Return values of either device as a device array. Those of the host are copied."""
        if isinstance(values, DeviceArray):
            return compute(np.asarray, (values, dtype, order), {})
        return DeviceArray(copy(unwrap(values, strict=False), dtype, order))

    def array(self, values, dtype=None, order="K"):
        """Return a copy of values of either device, as a device array."""
        on_device = self.asarray(values, dtype, order)
        return on_device.copy(order) if isinstance(values, DeviceArray) else on_device

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(np, name)
        used_functions.add(name)
        is_plain = isinstance(value, type | float | None)
        return value if is_plain else _Function(value)
