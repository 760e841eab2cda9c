"""Drive a fit from Python on worker processes of this machine, and print each sweep.

python cluster/local.py 4 counts.tsv.gz -o OUT
"""

import argparse
from pathlib import Path

from covmodel import Workspace, read_cohort
from covmodel.blocks.cluster import connect
from covmodel.io.atomic import check_destination, existing_parent


def main() -> None:
    """Fit and call the cohort that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workers", type=int, help="number of worker processes")
    parser.add_argument("counts", type=Path, nargs="+")
    parser.add_argument("-o", "--out", type=Path, required=True)
    args = parser.parse_args()

    check_destination(args.out)
    with (
        connect(workers=args.workers) as client,  # or connect(scheduler=...), or any distributed.Client of your own
        read_cohort(args.counts, scratch=existing_parent(args.out)) as cohort,  # where all workers can see it
    ):
        workspace = Workspace(cohort, client)
        workspace.save(args.out)
    print(workspace.trace)


# Workers import this file again, and without the guard each would start a cluster.
if __name__ == "__main__":
    main()
