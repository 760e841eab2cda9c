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

from covmodel import Workspace, read_cohort
from covmodel.blocks.cluster.connection import connect

BYTES_PER_CELL = 4
ROUTES = ["driver and scheduler", "those and workers", "between workers"]


def count_writes() -> None:
    """From now on, `TCP.written` holds this process's bytes for each pair of its own port and the other end's."""
    write, TCP.written = TCP.write, Counter()

    async def counted(comm: TCP, *arguments: Any, **options: Any) -> int:
        size = await write(comm, *arguments, **options)
        if comm.stream and (socket := comm.stream.socket):
            TCP.written[socket.getsockname()[1], socket.getpeername()[1]] += size
        return size

    TCP.write = counted


def bytes_so_far(client: Client) -> pd.Series:
    """The driver and the scheduler share this process."""
    scheduler, totals = get_address_host_port(client.scheduler.address)[1], pd.Series(0, ROUTES)
    of_workers = [row for rows in client.run(lambda: list(TCP.written.items())).values() for row in rows]
    of_driver = list(TCP.written.items())
    here = {scheduler} | {own for (own, _), _ in of_driver}
    for (own, other), size in of_driver:
        is_inside = other == scheduler or (own == scheduler and other in here)
        totals["driver and scheduler" if is_inside else "those and workers"] += size
    for (_, other), size in of_workers:
        totals["those and workers" if other in here else "between workers"] += size
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("counts", type=Path, nargs="+")
    parser.add_argument("--targets", type=Path, help="adds GC and names")
    args = parser.parse_args()

    with connect(workers=2) as client, read_cohort(args.counts, targets=args.targets) as cohort:
        count_writes()
        client.run(count_writes)
        workspace, stages = Workspace(cohort, client), {}

        def measure(name: str, stage: Callable[[], object]) -> None:
            before = bytes_so_far(client)
            stage()
            stages[name] = bytes_so_far(client) - before

        measure("survey and start", workspace.initialize)
        while not workspace.converged and len(workspace.trace) < workspace.options.max_sweeps:
            measure(f"sweep {len(workspace.trace) + 1}", workspace.step)
        measure("all targets", workspace.fit)
        measure("calling", workspace.call)
        size = BYTES_PER_CELL * len(cohort.targets) * len(cohort.samples)

    table = pd.DataFrame(stages, dtype=float).T
    table.loc["median sweep"] = table.filter(like="sweep", axis=0).median()
    share = 100 * table["those and workers"] / size
    print(f"{cohort!r}: {size / 1e6:.1f} MB of counts. Traffic in MB:")
    print((table / 1e6).assign(**{"% of counts": share}).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
