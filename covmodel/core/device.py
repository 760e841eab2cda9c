"""Where a block's arrays live. CuPy is imported only when a GPU is asked for or may be there."""

import ctypes
from dataclasses import dataclass, is_dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from covmodel.core.arrays import Array
from covmodel.core.streams import take_stream
from covmodel.errors import CovmodelError

DEVICES = ("auto", "cpu", "gpu")
DRIVER_LIBRARY = "libcuda.so.1"


@dataclass(frozen=True)
class NoGpu:
    """Why a process can use no GPU."""

    reason: str
    is_surprise: bool  # whether there is NVIDIA's driver or the `gpu` extra, so that the user may well expect a GPU


@cache
def why_no_gpu() -> NoGpu | None:
    """Return why this process can use no GPU, or None once one has passed a trial."""
    if not _has_driver():
        # The tests need CuPy too, but only the extra brings cuBLAS.
        has_extra = all(map(find_spec, ["cupy", "nvidia"])) and find_spec("nvidia.cublas") is not None
        return NoGpu(reason="NVIDIA's driver was not found", is_surprise=has_extra)
    if find_spec("cupy") is None:
        return NoGpu(reason="covmodel's `gpu` extra is not installed", is_surprise=True)
    try:
        from covmodel.core.cuda import prove_gpu

        prove_gpu()
    except Exception as error:  # the driver, the compiler and each library have errors of their own
        lines = [line.strip() for line in str(error).splitlines() if line.strip("= ")]
        return NoGpu(reason=": ".join([type(error).__name__, *lines[:1]]), is_surprise=True)
    return None


def _has_driver() -> bool:
    try:
        ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return False
    return True


def resolve_device(device: str) -> str:
    """Return `cpu` or `gpu`: the device that this process uses when it is asked for one of `DEVICES`."""
    if device not in DEVICES:
        raise CovmodelError(f"The device is {device!r}. Choose one of {', '.join(DEVICES)}.")
    if device == "cpu":
        return "cpu"
    no_gpu = why_no_gpu()
    if no_gpu is None:
        return "gpu"
    if device == "auto":
        return "cpu"
    raise CovmodelError(
        f"No GPU can be used ({no_gpu.reason}). Install covmodel's `gpu` extra on a machine with an "
        "NVIDIA GPU, or choose the device `cpu`."
    )


def is_on_gpu(array: Array) -> bool:
    """Return whether an array is in a GPU's memory."""
    return hasattr(array, "__cuda_array_interface__")


def holds_gpu_arrays(value: Any) -> bool:
    """Return whether a value is an array on a GPU, or a record or collection with one inside."""
    if is_dataclass(value):
        return holds_gpu_arrays(getattr(value, "__dict__", {}))
    if isinstance(value, dict):
        return any(map(holds_gpu_arrays, value.values()))
    if isinstance(value, list | tuple):
        return any(map(holds_gpu_arrays, value))
    return is_on_gpu(value)


def array_module(array: Array) -> Any:
    """Return the module whose functions take this array: NumPy or CuPy."""
    if not is_on_gpu(array):
        return np
    return _cupy()


def to_device(array: np.ndarray, device: str) -> Array:
    """Return a host array as an array of the given device."""
    if resolve_device(device) == "cpu":
        return array
    return _cupy().asarray(array)


def to_host(array: Array) -> np.ndarray:
    """Return an array of either device as a NumPy array."""
    return array.get() if is_on_gpu(array) else np.asarray(array)


def _cupy() -> Any:
    """Return CuPy, set to work on this task's stream."""
    import cupy

    take_stream()
    return cupy
