"""How much the workers can hold. It decides which blocks stay in memory, and how large a GPU's blocks are.

The shares and sizes here were chosen by judgement. Those for GPUs have not been tuned on one.
"""

import socket
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from covmodel.blocks.cluster import dask_internals
from covmodel.blocks.cluster.workers import ask_workers
from covmodel.blocks.pool import Pool
from covmodel.core.device import resolve_device
from covmodel.core.streams import LEAST_STREAMS, allow_streams

IN_PROCESS_BYTES = 2**29  # a block is quick to read again, so holding more gains little
# These shares of a worker's memory are for resident blocks. The rest is for their tasks.
HOST_SHARE = 0.25
GPU_SHARE = 0.5
GPU_TASK_BYTES_PER_CELL = 160  # an allowance for all the temporary arrays of a task
MAX_GPU_BLOCK_CELLS = 16_000_000  # enough to fill a GPU, and few enough that reading one block overlaps the last


@dataclass(frozen=True)
class MemoryBudget:
    """The memory that a fit may use for its blocks."""

    resident_bytes: int  # for blocks that stay in memory, over all workers
    gpu_block_cells: int  # the most cells in a block, or 0 unless every worker has a GPU
    gpu_streams: int = 0  # the tasks of one worker that fit in its GPU's memory at once


@dataclass(frozen=True)
class _WorkerMemory:
    """The memory in which one worker computes: that of its GPU, or else that of its host."""

    free_bytes: int
    gpu: tuple[str, str] | None = None  # its host and bus, which show whether workers share it
    gpu_bytes: int = 0  # all of the GPU's memory, whether free or not


def measure_memory_budget(pool: Pool, device: str) -> MemoryBudget:
    """Ask the pool's workers about their memory, and return how much of it blocks may use.

    Workers on a GPU are told how many tasks fit beside those blocks.
    """
    if pool.client is not None:
        answers = ask_workers(pool.client, partial(_worker_memory, device))
        budget = _budget(list(answers.values()))
        if budget.gpu_streams:
            ask_workers(pool.client, partial(allow_streams, budget.gpu_streams))
        return budget
    if resolve_device(device) == "gpu":
        budget = _budget([_gpu_memory()])
        allow_streams(budget.gpu_streams)
        return budget
    return MemoryBudget(resident_bytes=IN_PROCESS_BYTES, gpu_block_cells=0)


def _budget(workers: list[_WorkerMemory]) -> MemoryBudget:
    """Return what the smallest worker allows, because blocks are spread evenly."""
    if any(worker.gpu is None for worker in workers):
        free_bytes = min(worker.free_bytes for worker in workers)
        return MemoryBudget(resident_bytes=int(free_bytes * HOST_SHARE * len(workers)), gpu_block_cells=0)

    # A block's size changes the rounding of results. So it follows the GPU's size, and nothing that varies by run.
    task_bytes = min(worker.gpu_bytes for worker in workers) * (1 - GPU_SHARE) / LEAST_STREAMS
    cells = min(int(task_bytes / GPU_TASK_BYTES_PER_CELL), MAX_GPU_BLOCK_CELLS)
    workers_on_gpu = Counter(worker.gpu for worker in workers)
    free_bytes = min(worker.free_bytes // workers_on_gpu[worker.gpu] for worker in workers)
    return MemoryBudget(
        resident_bytes=int(free_bytes * GPU_SHARE * len(workers)),
        gpu_block_cells=cells,
        gpu_streams=max(1, int(free_bytes * (1 - GPU_SHARE) / (cells * GPU_TASK_BYTES_PER_CELL))),
    )


def _worker_memory(device: str, dask_worker: Any) -> _WorkerMemory:
    """Return the memory of the Dask worker on which this runs. Dask supplies an argument named `dask_worker`."""
    if resolve_device(device) == "gpu":
        return _gpu_memory()
    return _WorkerMemory(free_bytes=dask_internals.memory_limit(dask_worker))


def _gpu_memory() -> _WorkerMemory:
    """Return the memory of this process's GPU. What CuPy keeps for reuse counts as free."""
    import cupy

    card = cupy.cuda.Device()
    free_bytes, gpu_bytes = card.mem_info
    return _WorkerMemory(
        free_bytes=free_bytes + cupy.get_default_memory_pool().free_bytes(),
        gpu=(socket.gethostname(), card.pci_bus_id),
        gpu_bytes=gpu_bytes,
    )
