"""Small input files, and ways to see what was read from them."""

import numpy as np
import pandas as pd

from covmodel.blocks.store import MISSING

# A matrix that is out of order and has a no-call, and what it should be read as.
HEADER = "contig\tstart\tend\tname\tA\tB\n"
CLEAN = HEADER + "chrX\t5\t9\tx\t1\t2\nchr10\t100000\t100200\tten\t12\t\nchr2\t7\t7\ttwo\t0\t1234\n"
CLEAN_TARGETS = [["chr2", 7, 7, "two"], ["chr10", 100000, 100200, "ten"], ["chrX", 5, 9, "x"]]
CLEAN_COUNTS = [[0, 1234], [12, MISSING], [1, 2]]

# The cohort that tests save as a store. tests/fixtures/format-1.zarr holds it too.
STORED_FRAME = pd.DataFrame(
    [
        ["chr1", 1001, 2000, "a", 0.5, 1, 2, 3],
        ["chr1", 1500, 1600, "b", np.nan, 4, 5, 6],
        ["chr1", 3001, 4000, "", 0.1, 7, 8, 9],
        ["chrX", 1001, 2000, "d", 0.2, 10, 11, 12],
        ["HLA-A*01:01", 1, 50, "e", 0.3, 13, 14, 15],
    ],
    columns=["contig", "start", "end", "name", "gc", "007", "B", "C,D"],
)
STORED_COUNTS = STORED_FRAME.iloc[:, 5:].to_numpy()
STORED_SEX = {"007": "F", "B": "M"}


def write_file(folder, content, name="counts.tsv"):
    """Write text or bytes exactly as given, and return the path."""
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def counts_of(cohort):
    """Return all of a cohort's counts as an array."""
    return cohort.store.read(np.arange(len(cohort.targets)))


def contents(cohort):
    """Return a cohort's targets, sample names and counts, as lists."""
    targets = cohort.targets[["contig", "start", "end", "name"]].to_numpy().tolist()
    return targets, cohort.samples["sample"].tolist(), counts_of(cohort).tolist()
