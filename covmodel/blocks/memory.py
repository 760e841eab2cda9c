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


@dataclass(frozen=True)
class _WorkerMemory:
    """The memory in which one worker computes: that of its GPU, or else that of its host."""

    free_bytes: int
    threads: int
    gpu: tuple[str, str] | None  # its host and bus, which show whether workers share it


def measure_memory_budget(pool: Pool, device: str) -> MemoryBudget:
    """Ask the pool's workers about their memory, and return how much of it blocks may use."""
    if pool.client is not None:
        answers = ask_workers(pool.client, partial(_worker_memory, device))
        return _budget(list(answers.values()))
    if resolve_device(device) == "gpu":
        return _budget([_gpu_memory(pool.threads)])
    return MemoryBudget(resident_bytes=IN_PROCESS_BYTES, gpu_block_cells=0)


def _budget(workers: list[_WorkerMemory]) -> MemoryBudget:
    """Return what the smallest worker allows, because blocks are spread evenly."""
    workers_on_gpu = Counter(worker.gpu for worker in workers)
    bytes_for_blocks = []
    bytes_for_a_task = []
    for worker in workers:
        if worker.gpu is None:
            bytes_for_blocks.append(worker.free_bytes * HOST_SHARE)
            bytes_for_a_task.append(0.0)
        else:
            n_sharing = workers_on_gpu[worker.gpu]
            bytes_for_blocks.append(worker.free_bytes * (GPU_SHARE / n_sharing))
            bytes_for_a_task.append(worker.free_bytes * (1 - GPU_SHARE) / n_sharing / worker.threads)
    cells = int(min(bytes_for_a_task) / GPU_TASK_BYTES_PER_CELL)
    return MemoryBudget(
        resident_bytes=int(min(bytes_for_blocks) * len(workers)),
        gpu_block_cells=min(cells, MAX_GPU_BLOCK_CELLS),
    )


def _worker_memory(device: str, dask_worker: Any) -> _WorkerMemory:
    """Return the memory of the Dask worker on which this runs. Dask supplies an argument named `dask_worker`."""
    threads = dask_internals.thread_count(dask_worker)
    if resolve_device(device) == "gpu":
        return _gpu_memory(threads)
    return _WorkerMemory(free_bytes=dask_internals.memory_limit(dask_worker), threads=threads, gpu=None)


def _gpu_memory(threads: int) -> _WorkerMemory:
    """Return the memory of this process's GPU. What CuPy keeps for reuse counts as free."""
    import cupy

    card = cupy.cuda.Device()
    free_bytes = card.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
    return _WorkerMemory(free_bytes=free_bytes, threads=threads, gpu=(socket.gethostname(), card.pci_bus_id))
