"""How much the workers can hold. It decides which blocks stay resident, and how large a GPU's blocks are."""

import socket
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from covmodel.blocks.cluster.workers import ask_workers
from covmodel.blocks.pool import Pool
from covmodel.core.device import resolve_device

IN_PROCESS_BYTES = 2**29  # a block is quick to read again, so holding more gains little
HOST_SHARE, GPU_SHARE = 0.25, 0.5  # of a worker's memory, for resident blocks. The rest is for their tasks.
GPU_TASK_BYTES_PER_CELL = 160
MAX_GPU_BLOCK_CELLS = 16_000_000  # enough to fill a GPU, and few enough that reading one block overlaps the last


@dataclass(frozen=True)
class Room:
    resident_bytes: int  # over all workers
    gpu_block_cells: int  # 0 unless every worker has a GPU


@dataclass(frozen=True)
class _Memory:
    free_bytes: int
    threads: int
    gpu: tuple[str, str] | None  # host and bus


def _gpu_memory(threads: int) -> _Memory:
    import cupy

    card = cupy.cuda.Device()
    free = card.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
    return _Memory(free, threads, (socket.gethostname(), card.pci_bus_id))


def _worker_memory(device: str, dask_worker: Any) -> _Memory:
    from distributed.system import MEMORY_LIMIT

    if resolve_device(device) == "gpu":
        return _gpu_memory(dask_worker.state.nthreads)
    return _Memory(dask_worker.memory_manager.memory_limit or MEMORY_LIMIT, dask_worker.state.nthreads, None)


def measure_room(pool: Pool, device: str) -> Room:
    if pool.client is not None:
        memories = list(ask_workers(pool.client, partial(_worker_memory, device)).values())
    elif resolve_device(device) == "gpu":
        memories = [_gpu_memory(pool.threads)]
    else:
        return Room(IN_PROCESS_BYTES, 0)
    sharing = Counter(memory.gpu for memory in memories)
    held = [each.free_bytes * (GPU_SHARE / sharing[each.gpu] if each.gpu else HOST_SHARE) for each in memories]
    # Blocks spread evenly, so the smallest worker sets the pace.
    resident_bytes = int(min(held) * len(held))
    if None in sharing:
        return Room(resident_bytes, 0)
    task_bytes = min(each.free_bytes * (1 - GPU_SHARE) / sharing[each.gpu] / each.threads for each in memories)
    return Room(resident_bytes, min(int(task_bytes / GPU_TASK_BYTES_PER_CELL), MAX_GPU_BLOCK_CELLS))
