"""A stand-in for CuPy that computes with NumPy and, like CuPy, refuses to mix host arrays with its own."""

from types import ModuleType, SimpleNamespace

import numpy as np


def unwrap(value, strict=True):
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, strict) for item in value)
    if strict and isinstance(value, np.ndarray):
        raise TypeError("A host array was passed to a device operation")
    return value


def wrap(value):
    if isinstance(value, tuple):
        return tuple(map(wrap, value))
    return DeviceArray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function, strict=True):
    def call(*arguments, **options):
        return wrap(function(*unwrap(arguments, strict), **{key: unwrap(value) for key, value in options.items()}))

    return call


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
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
    def __init__(self, free_bytes):
        super().__init__("cupy")
        self.cuda = SimpleNamespace(Device=lambda: SimpleNamespace(mem_info=(free_bytes, free_bytes), pci_bus_id="0"))
        self.get_default_memory_pool = lambda: SimpleNamespace(free_bytes=lambda: 0)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return on_device(getattr(np, name), strict=name not in ("asarray", "array"))
