"""Write the saved tallies as one count matrix, a few rows at a time."""

from contextlib import nullcontext
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from isal.igzip import IGzipFile

from covmodel.counting.saved import CELL, SavedTally
from covmodel.counting.tally import NO_CALL
from covmodel.inputs.counts.formats import recipe_line
from covmodel.io.tsv import tsv_bytes

CHUNK_CELLS, MAX_CHUNK_ROWS = 4_000_000, 100_000
MIN_READS_FOR_SHARE = 10  # the few stray reads in a homozygous deletion say nothing of the genome


def write_matrix(
    file: IO[bytes], is_gzip: bool, recipe: dict[str, Any], targets: pd.DataFrame, tallies: dict[str, SavedTally]
) -> None:
    """The same counts give the same bytes."""
    step = min(MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // len(tallies)))
    with IGzipFile("", "wb", fileobj=file, mtime=0) if is_gzip else nullcontext(file) as text:
        text.write(recipe_line(recipe))
        for low in range(0, len(targets), step):
            rows = targets.iloc[low : low + step]
            cell_st = np.empty((len(tallies), len(rows)), CELL)
            for sample, saved in enumerate(tallies.values()):
                cell_st[sample] = saved.read(low, low + len(rows))
            poor_t, total_t = cell_st["poorly_mapped"].sum(axis=0), cell_st["all"].sum(axis=0)
            duplicated_t = np.where(total_t >= MIN_READS_FOR_SHARE, poor_t / total_t.clip(1), np.nan).round(4)
            columns = {name: pa.array(column) for name, column in rows.assign(duplicated=duplicated_t).items()}
            for name, count_t in zip(tallies, cell_st["count"], strict=True):
                columns[name] = pa.array(count_t, mask=count_t == NO_CALL)
            text.write(tsv_bytes(pa.table(columns), header=not low))
