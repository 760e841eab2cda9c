"""Wall time of the 200 exomes on two Dask workers and on two threads, once both have started and loaded the kernels."""

import os
import time
from statistics import median

from harness import argument_parser, exome_cohort, print_table, work_folder

from covmodel import Workspace, connect, read_cohort

REPEATS = 5


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with work_folder(args.work) as work, connect(workers=2) as workers:
        counts = exome_cohort(args.shared, work) / "counts.tsv.gz"

        def seconds(client: object) -> float:
            started = time.perf_counter()
            with read_cohort(counts, scratch=work, threads=2) as cohort:
                Workspace(cohort, client, threads=2).save(work / "workers-out", overwrite=True)
            return time.perf_counter() - started

        pairs = [(seconds(None), seconds(workers)) for _ in range(1 + REPEATS)][1:]
    on_threads, on_workers = map(median, zip(*pairs, strict=True))
    ratios = sorted(theirs / ours for ours, theirs in pairs)
    ratio = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print_table([{"Threads": f"{on_threads:.1f}", "Workers": f"{on_workers:.1f}", "Ratio": ratio}])


if __name__ == "__main__":
    main()
