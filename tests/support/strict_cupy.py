"""A stand-in for CuPy that computes with NumPy and, like CuPy, refuses to mix host arrays with its own."""

from types import ModuleType, SimpleNamespace

import numpy as np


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
    if isinstance(value, tuple):
        return tuple(map(wrap, value))
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return value


def on_device(function, strict=True):
    """Return a NumPy function as one that takes and gives device arrays."""

    def call(*arguments, **options):
        host_arguments = unwrap(arguments, strict)
        host_options = {name: unwrap(value) for name, value in options.items()}
        return wrap(function(*host_arguments, **host_options))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that stands for one on a GPU. NumPy can reach its values only through `get`."""

    __cuda_array_interface__ = None

    def __init__(self, host):
        self.host = host

    def get(self):
        return self.host.copy()

    def __array__(self, *arguments, **options):
        raise TypeError("A device array was passed to a host operation")

    def __array_ufunc__(self, ufunc, method, *arguments, **options):
        return on_device(getattr(ufunc, method))(*arguments, **options)

    def __array_function__(self, function, types, arguments, options):
        if function is not np.concatenate:  # CuPy takes more, but block code names its array module for the others
            return NotImplemented
        return on_device(function)(*arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        value = getattr(self.host, name)
        return on_device(value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return wrap(self.host[unwrap(index)])

    def __setitem__(self, index, value):
        self.host[unwrap(index)] = unwrap(value)

    def __len__(self):
        return len(self.host)

    def __float__(self):
        return float(self.host)

    def __int__(self):
        return int(self.host)


class StrictCupy(ModuleType):
    """The `cupy` module of a machine whose one GPU has `free_bytes` of memory."""

    def __init__(self, free_bytes):
        super().__init__("cupy")
        card = SimpleNamespace(mem_info=(free_bytes, free_bytes), pci_bus_id="0")
        memory_pool = SimpleNamespace(free_bytes=lambda: 0)
        self.cuda = SimpleNamespace(Device=lambda: card)
        self.get_default_memory_pool = lambda: memory_pool

    def interp(self, x, xp, fp, *arguments, **options):
        """Interpolate as NumPy does, but refuse a strided `x`, as CuPy does."""
        if not unwrap(x).flags.c_contiguous:
            raise NotImplementedError("interp takes only a C-contiguous x")
        return on_device(np.interp)(x, xp, fp, *arguments, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        takes_host_arrays = name in ("asarray", "array")
        return on_device(getattr(np, name), strict=not takes_host_arrays)
