"""Wall time of the 200 exomes on two Dask workers and on two threads, once both have started and loaded the kernels."""

import os
import time
from pathlib import Path
from statistics import median

from distributed import Client
from harness import argument_parser, exome_cohort, print_table, work_folder

from covmodel import Workspace, connect, read_cohort

REPEATS = 5  # the median counts


def wall_seconds(counts: Path, work: Path, client: Client | None) -> float:
    """Return the time of a whole run on the client's workers, or else on two threads."""
    started = time.perf_counter()
    with read_cohort(counts, scratch=work, threads=2) as cohort:
        Workspace(cohort, client, threads=2).save(work / "workers-out", overwrite=True)
    return time.perf_counter() - started


def main() -> None:
    """Print both times, and their ratio with its range."""
    args = argument_parser(__doc__).parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    on_threads = []
    on_workers = []
    ratios = []
    with work_folder(args.work) as work, connect(workers=2) as client:
        counts = exome_cohort(args.shared, work) / "counts.tsv.gz"
        wall_seconds(counts, work, None)  # these two load the kernels
        wall_seconds(counts, work, client)
        for _ in range(REPEATS):  # in turn, so that a drift in the machine's speed touches both alike
            on_threads.append(wall_seconds(counts, work, None))
            on_workers.append(wall_seconds(counts, work, client))
            ratios.append(on_workers[-1] / on_threads[-1])
    row = {
        "Threads": f"{median(on_threads):.1f}",
        "Workers": f"{median(on_workers):.1f}",
        "Ratio": f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
    }
    print_table([row])


if __name__ == "__main__":
    main()
