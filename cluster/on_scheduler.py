"""Fit and call a cohort on a running Dask cluster, whose workers can see the folder that holds OUT.

python cluster/on_scheduler.py tcp://HOST:8786 counts.tsv.gz -o OUT
"""

import argparse
from pathlib import Path

from covmodel import Workspace, read_cohort
from covmodel.blocks.cluster import connect
from covmodel.io.atomic import check_destination, existing_parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scheduler", help="the address that `dask scheduler` prints")
    parser.add_argument("counts", type=Path, nargs="+")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--targets", type=Path, help="adds GC and names")
    parser.add_argument("--samples", type=Path, help="declares sex")
    args = parser.parse_args()

    check_destination(args.out)
    shared = existing_parent(args.out)
    with (
        connect(scheduler=args.scheduler) as client,  # or any distributed.Client of your own
        read_cohort(args.counts, targets=args.targets, samples=args.samples, scratch=shared) as cohort,
    ):
        workspace = Workspace(cohort, client)
        workspace.fit()
        result = workspace.call()
        result.save(args.out)
    print(f"{(result.calls['filter'] == 'PASS').sum()} PASS calls in {args.out}", *result.notes, sep="\n")


if __name__ == "__main__":
    main()
