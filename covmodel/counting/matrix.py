"""Write the saved tallies as one count matrix, a few rows at a time."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from isal.igzip import IGzipFile

from covmodel.counting.saved import CELL, SavedTally
from covmodel.counting.tally import NO_CALL
from covmodel.data.paralog_reads import ParalogReads
from covmodel.genome.contigs import canonical_contig
from covmodel.genome.paralogs import Group
from covmodel.inputs.counts.recipe import PARALOGS_KEY, recipe_line
from covmodel.io.tsv import tsv_bytes

# By judgement: every tally is opened once for each piece, so pieces are large, and yet take only some tens of MB.
PIECE_CELLS = 4_000_000
MAX_PIECE_ROWS = 100_000
MIN_READS_FOR_SHARE = 10  # by judgement: the few stray reads in a homozygous deletion say nothing of the genome
N_PROBES = 12  # by judgement: no two libraries have the same counts at so many targets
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


def paralog_heading(groups: Sequence[Group], targets: pd.DataFrame, tallies: dict[str, SavedTally]) -> dict[str, Any]:
    """Return what the recipe's line says of the paralogues. `inputs/counts/paralog_reads.py` reads it."""
    if not groups:
        return {}
    rows = np.unique(np.linspace(0, len(targets) - 1, N_PROBES).astype(int)).tolist()
    probes = targets.iloc[rows][["contig", "start", "end"]].to_numpy().tolist()
    sums_by_sample = {name: saved.paralog_2n() for name, saved in tallies.items()}
    records = []
    first_slot = 0
    for group in groups:
        slots = slice(first_slot, first_slot + group.start_jm.size)
        own = {name: sum_2n[:, slots] for name, sum_2n in sums_by_sample.items()}
        records.append(ParalogReads(group=group, sums_by_sample=own).to_json())
        first_slot = slots.stop
    recorded = {
        "groups": records,
        "probes": [[canonical_contig(contig), start, end] for contig, start, end in probes],
        "probe_counts": {
            name: " ".join(str(saved.read(row, row + 1)["count"][0]) for row in rows) for name, saved in tallies.items()
        },
    }
    return {PARALOGS_KEY: recorded}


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
