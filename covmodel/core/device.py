"""Where a block's arrays live. CuPy is imported only when a GPU is asked for or may be there."""

from functools import cache
from typing import Any

import numpy as np

from covmodel.core.arrays import Array
from covmodel.errors import CovmodelError

DEVICES = ("auto", "cpu", "gpu")


@cache
def _why_no_gpu() -> str | None:
    """Return the reason why this process can use no GPU, or None if it can use one."""
    try:
        import cupy
        from numba import cuda

        if cupy.cuda.runtime.getDeviceCount() and cuda.is_available():
            return None
    except (ImportError, RuntimeError, OSError) as error:
        return str(error).strip().partition("\n")[0]
    return "no CUDA device was found"


def resolve_device(device: str) -> str:
    """Return `cpu` or `gpu`: the device that this process uses when it is asked for one of `DEVICES`."""
    if device not in DEVICES:
        raise CovmodelError(f"The device is {device!r}. Choose one of {', '.join(DEVICES)}.")
    if device == "cpu":
        return "cpu"
    reason = _why_no_gpu()
    if reason is None:
        return "gpu"
    if device == "auto":
        return "cpu"
    raise CovmodelError(
        f"No GPU can be used ({reason}). Install covmodel's `gpu` extra on a machine with an "
        "NVIDIA GPU, or choose the device `cpu`."
    )


def is_on_gpu(array: Array) -> bool:
    """Return whether an array is in a GPU's memory."""
    return hasattr(array, "__cuda_array_interface__")


def array_module(array: Array) -> Any:
    """Return the module whose functions take this array: NumPy or CuPy."""
    if not is_on_gpu(array):
        return np
    import cupy

    return cupy


def to_device(array: np.ndarray, device: str) -> Array:
    """Return a host array as an array of the given device."""
    if resolve_device(device) == "cpu":
        return array
    import cupy

    return cupy.asarray(array)


def to_host(array: Array) -> np.ndarray:
    """Return an array of either device as a NumPy array."""
    return array.get() if is_on_gpu(array) else np.asarray(array)
