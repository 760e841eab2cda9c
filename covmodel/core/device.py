"""Where a block's arrays live. CuPy is imported only when a GPU is asked for or may be there."""

from functools import cache
from typing import Any

import numpy as np

from covmodel.core.arrays import Array
from covmodel.errors import CovmodelError

DEVICES = ("auto", "cpu", "gpu")


@cache
def _why_no_gpu() -> str | None:
    try:
        import cupy
        from numba import cuda

        return None if cupy.cuda.runtime.getDeviceCount() and cuda.is_available() else "no CUDA device was found"
    except (ImportError, RuntimeError, OSError) as error:
        return str(error).strip().partition("\n")[0]


def resolve_device(device: str) -> str:
    """`cpu` or `gpu`, for the process that asks."""
    if device not in DEVICES:
        raise CovmodelError(f"The device is {device!r}. Choose one of {', '.join(DEVICES)}.")
    if device == "cpu":
        return device
    if device == "gpu" and _why_no_gpu():
        raise CovmodelError(
            f"No GPU can be used ({_why_no_gpu()}). Install covmodel's `gpu` extra on a machine with an "
            "NVIDIA GPU, or choose the device `cpu`."
        )
    return "cpu" if _why_no_gpu() else "gpu"


def is_on_gpu(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def array_module(array: Array) -> Any:
    if not is_on_gpu(array):
        return np
    import cupy

    return cupy


def to_device(array: np.ndarray, device: str) -> Array:
    if resolve_device(device) == "cpu":
        return array
    import cupy

    return cupy.asarray(array)


def to_host(array: Array) -> np.ndarray:
    return array.get() if is_on_gpu(array) else np.asarray(array)
