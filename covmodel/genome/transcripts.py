"""The transcripts in a table of exons, as exons.tsv has them."""

import numpy as np
import pandas as pd

from covmodel.genome.intervals import contig_origins

# The kinds of transcript, from the best.
MAIN = "main"
PLUS_CLINICAL = "plus_clinical"
OTHER = "other"
KINDS = (MAIN, PLUS_CLINICAL, OTHER)


def kinds_of(exons: pd.DataFrame) -> pd.Series:
    """Return the kind of each exon's transcript. The results of release 0.1.0 have only main ones."""
    return exons["kind"] if "kind" in exons else pd.Series(MAIN, exons.index)


def transcripts(exons: pd.DataFrame) -> pd.DataFrame:
    """Return each gene, with its contig, its best transcript, and the start and end of all its transcripts.

    Small RNAs have one name for many copies. So transcripts that do not overlap get rows of their own.
    """
    ranked = exons.assign(rank=pd.Index(KINDS).get_indexer(pd.Index(kinds_of(exons))))
    by_transcript = ranked.groupby(["gene", "contig", "transcript"], as_index=False, sort=False)
    each = by_transcript.agg(start=("start", "min"), end=("end", "max"), rank=("rank", "min"))

    # Each gene gets a stretch of the axis to itself, as if it were a contig.
    origin = contig_origins(each.groupby(["gene", "contig"], sort=False).ngroup().to_numpy())
    start = origin + each["start"].to_numpy(np.int64)
    end = origin + each["end"].to_numpy(np.int64)
    order = np.argsort(start, kind="stable")
    reach = np.maximum.accumulate(end[order])
    opens_copy = start[order] > np.append(-1, reach)[:-1]

    best_first = each.iloc[order].assign(copy=np.cumsum(opens_copy)).sort_values("rank", kind="stable")
    by_copy = best_first.groupby("copy", sort=False)
    extents = best_first.drop_duplicates("copy")[["gene", "contig", "transcript"]].reset_index(drop=True)
    return extents.assign(start=by_copy["start"].min().to_numpy(), end=by_copy["end"].max().to_numpy())
