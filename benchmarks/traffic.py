"""Bytes on Dask's connections in each stage of a run on two local workers, against the counts at 4 bytes a cell.

python benchmarks/traffic.py COUNTS_OR_STORE

Every message is counted where it is written, before TLS. The driver and the scheduler share a process, and the
share is of all that passes between it and the workers. Dask's heartbeats and the reading of the counters are included.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from distributed import Client
from distributed.comm import get_address_host_port
from distributed.comm.tcp import TCP

from covmodel import Workspace, connect, read_cohort

BYTES_PER_CELL = 4
INSIDE = "driver and scheduler"
TO_WORKERS = "those and workers"
BETWEEN_WORKERS = "between workers"


def count_writes() -> None:
    """Make `TCP.written` count this process's bytes, for each pair of its own port and the other end's."""
    write = TCP.write

    async def counted_write(comm: TCP, *arguments: Any, **options: Any) -> int:
        size = await write(comm, *arguments, **options)
        socket = comm.stream.socket if comm.stream else None
        if socket:
            own_port = socket.getsockname()[1]
            other_port = socket.getpeername()[1]
            TCP.written[own_port, other_port] += size
        return size

    TCP.written = Counter()
    TCP.write = counted_write


def written() -> list[tuple[tuple[int, int], int]]:
    """Return each pair of ports of this process, with the bytes that it has written there."""
    return list(TCP.written.items())


def bytes_so_far(client: Client) -> pd.Series:
    """Return the bytes that all processes have written on each route."""
    by_worker = client.run(written)
    by_driver = written()
    _, scheduler_port = get_address_host_port(client.scheduler.address)
    local_ports = {own for (own, _), _ in by_driver} | {scheduler_port}

    totals = pd.Series(0, [INSIDE, TO_WORKERS, BETWEEN_WORKERS])
    for (own, other), size in by_driver:
        is_inside = other == scheduler_port or (own == scheduler_port and other in local_ports)
        totals[INSIDE if is_inside else TO_WORKERS] += size
    for connections in by_worker.values():
        for (_, other), size in connections:
            totals[TO_WORKERS if other in local_ports else BETWEEN_WORKERS] += size
    return totals


def traffic_by_stage(workspace: Workspace, client: Client) -> pd.DataFrame:
    """Take a run through its stages, and return a row for each with its bytes on each route."""
    stages = {}

    def measure(name: str, stage: Callable[[], object]) -> None:
        before = bytes_so_far(client)
        stage()
        stages[name] = bytes_so_far(client) - before

    measure("survey and start", workspace.initialize)
    while not workspace.converged and len(workspace.trace) < workspace.options.max_sweeps:
        measure(f"sweep {len(workspace.trace) + 1}", workspace.step)
    measure("all targets", workspace.fit)
    measure("calling", workspace.call)
    return pd.DataFrame(stages, dtype=float).T


def main() -> None:
    """Print the traffic of each stage."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("counts", type=Path, nargs="+")
    parser.add_argument("--targets", type=Path, help="adds GC and names")
    args = parser.parse_args()

    with connect(workers=2) as client, read_cohort(args.counts, targets=args.targets) as cohort:
        count_writes()
        client.run(count_writes)
        megabytes = traffic_by_stage(Workspace(cohort, client), client) / 1e6
    counts_mb = BYTES_PER_CELL * len(cohort.targets) * len(cohort.samples) / 1e6
    megabytes.loc["median sweep"] = megabytes.filter(like="sweep", axis=0).median()
    megabytes["% of counts"] = 100 * megabytes[TO_WORKERS] / counts_mb
    print(f"{cohort!r}: {counts_mb:.1f} MB of counts. Traffic in MB:")
    print(megabytes.to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
