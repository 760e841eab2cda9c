"""A Dask worker's preload that shows dask-cuda which of covmodel's records are in a GPU's memory.

Otherwise it would count them against the host's memory, and could not move them there when the GPU's is full.
"""

from typing import Any

from covmodel.core.device import holds_gpu_arrays


def dask_setup(_worker: Any) -> None:
    """Have dask-cuda look inside any value for which it has no rule. Dask calls this as a worker starts."""
    from dask_cuda.is_device_object import is_device_object

    is_device_object.register(object, holds_gpu_arrays)
