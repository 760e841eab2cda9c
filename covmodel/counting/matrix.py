"""Write the saved tallies as one count matrix, a few rows at a time."""

from contextlib import nullcontext
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from isal.igzip import IGzipFile

from covmodel.counting.saved import CELL, SavedTally
from covmodel.counting.tally import NO_CALL
from covmodel.inputs.counts.recipe import recipe_line
from covmodel.io.tsv import tsv_bytes

# By judgement: every tally is opened once for each piece, so pieces are large, and yet take only some tens of MB.
PIECE_CELLS = 4_000_000
MAX_PIECE_ROWS = 100_000
MIN_READS_FOR_SHARE = 10  # by judgement: the few stray reads in a homozygous deletion say nothing of the genome
SHARE_DECIMALS = 4  # by judgement: finer than the reads can tell


def write_matrix(
    file: IO[bytes], targets: pd.DataFrame, tallies: dict[str, SavedTally], *, recipe: dict[str, Any], compress: bool
) -> None:
    """Write the recipe, and a table of the targets with a column for each sample in `tallies`."""
    rows_per_piece = min(MAX_PIECE_ROWS, max(1, PIECE_CELLS // len(tallies)))
    # Without a name and a time in the gzip header, the same counts give the same bytes.
    output = IGzipFile("", "wb", fileobj=file, mtime=0) if compress else nullcontext(file)
    with output as text:
        text.write(recipe_line(recipe))
        for first in range(0, len(targets), rows_per_piece):
            stop = min(first + rows_per_piece, len(targets))
            text.write(tsv_bytes(_piece(targets, tallies, first, stop), header=first == 0))


def _piece(targets: pd.DataFrame, tallies: dict[str, SavedTally], first: int, stop: int) -> pa.Table:
    """Return the rows of the matrix from `first` up to `stop`."""
    cell_st = np.empty((len(tallies), stop - first), CELL)
    for sample, saved in enumerate(tallies.values()):
        cell_st[sample] = saved.read(first, stop)

    described = targets.iloc[first:stop].assign(duplicated=_poorly_mapped_share(cell_st))
    columns = {name: pa.array(column) for name, column in described.items()}
    for name, count_t in zip(tallies, cell_st["count"], strict=True):
        columns[name] = pa.array(count_t, mask=count_t == NO_CALL)
    return pa.table(columns)


def _poorly_mapped_share(cell_st: np.ndarray) -> np.ndarray:
    """Return the share of each target's reads that map poorly, over all samples, or NaN if it has too few reads."""
    poorly_mapped_t = cell_st["poorly_mapped"].sum(axis=0)
    primary_t = cell_st["primary"].sum(axis=0)
    share_t = poorly_mapped_t / primary_t.clip(1)
    return np.where(primary_t >= MIN_READS_FOR_SHARE, share_t, np.nan).round(SHARE_DECIMALS)
