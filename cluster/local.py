"""Fit and call a cohort on worker processes of this machine, which listen on loopback only.

python cluster/local.py 4 counts.tsv.gz -o OUT
"""

import argparse
from pathlib import Path

from covmodel import Workspace, read_cohort
from covmodel.blocks.cluster import connect
from covmodel.io.atomic import check_destination


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workers", type=int, help="number of worker processes")
    parser.add_argument("counts", type=Path, nargs="+")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--targets", type=Path, help="adds GC and names")
    parser.add_argument("--samples", type=Path, help="declares sex")
    args = parser.parse_args()

    check_destination(args.out)
    with (
        connect(workers=args.workers) as client,
        read_cohort(args.counts, targets=args.targets, samples=args.samples) as cohort,
    ):
        workspace = Workspace(cohort, client)
        workspace.fit()
        result = workspace.call()
        result.save(args.out)
    print(f"{(result.calls['filter'] == 'PASS').sum()} PASS calls in {args.out}", *result.notes, sep="\n")


# Workers import this file again, and without the guard each would start a cluster.
if __name__ == "__main__":
    main()
