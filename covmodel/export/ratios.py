"""Denoised copy ratios, as one matrix or as a track for each sample. Both are written a few chunks at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.export.selection import Selection
from covmodel.io import bgzf
from covmodel.io.tsv import tsv_bytes
from covmodel.vcf.contigs import contig_name

# How much is held in memory at a time, by judgement.
MATRIX_CELLS = 2_000_000
TRACK_CELLS = 16_000_000  # more, because every part of the tracks opens every sample's file
MAX_PART_TARGETS = 100_000


def write_matrix(selection: Selection, folder: Path) -> None:
    """Write copy_ratios.tsv.gz, with a row for each target and a column for each sample."""
    targets = selection.findings.targets
    places = pa.Table.from_pandas(targets[["contig", "start", "end", "name"]], preserve_index=False)
    names = [*places.column_names, *selection.names]
    with open(folder / "copy_ratios.tsv.gz", "wb") as file:
        for rows, ratio_st in _read_in_parts(selection, MATRIX_CELLS):
            # One conversion for all samples is faster than one for each.
            ratios = pa.array(ratio_st.ravel(), from_pandas=True)
            sample_columns = [ratios[low : low + len(rows)] for low in range(0, len(ratios), len(rows))]
            table = pa.table([*places.take(rows).columns, *sample_columns], names=names)
            if rows[0] == 0:
                # The header goes on its own, because a quote in a sample's name makes for slower writing.
                bgzf.write_blocks(file, tsv_bytes(table.slice(0, 0)))
            bgzf.write_blocks(file, tsv_bytes(table, header=False))
        file.write(bgzf.END_OF_FILE)


def write_tracks(selection: Selection, folder: Path) -> None:
    """Write a bedGraph for each sample into tracks/, without its masked targets."""
    targets = selection.findings.targets
    (folder / "tracks").mkdir()
    for rows, ratio_st in _read_in_parts(selection, TRACK_CELLS):
        places = _bedgraph_places(targets.iloc[rows])
        is_last_part = rows[-1] == len(targets) - 1
        for stem, ratio_t in zip(selection.stems, ratio_st, strict=True):
            with open(folder / "tracks" / f"{stem}.bedgraph.gz", "ab") as file:
                bgzf.write_blocks(file, _bedgraph_text(places, ratio_t))
                if is_last_part:
                    file.write(bgzf.END_OF_FILE)


def _bedgraph_places(targets: pd.DataFrame) -> pa.Array:
    """Return each target's line up to its value."""
    places = targets[["contig", "start", "end"]].itertuples(index=False)
    return pa.array([f"{contig_name(contig)}\t{start - 1}\t{end}\t" for contig, start, end in places])


def _bedgraph_text(places: pa.Array, ratio_t: np.ndarray) -> pa.Buffer:
    values = pa.array(ratio_t, from_pandas=True).cast(pa.string())
    # A masked target's NaN has become a null, which makes its whole line null.
    lines = pc.binary_join_element_wise(places, values, "\n", "").drop_null()
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, "")[0].as_buffer()


def _read_in_parts(selection: Selection, max_cells: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield rows of the targets, in whole chunks of the evidence, with the chosen samples' rounded ratios."""
    findings = selection.findings
    n_targets = len(findings.targets)
    n_samples = len(selection.columns)
    chunk_rows = findings.evidence.array("counts").chunk_rows
    max_rows = min(max_cells // n_samples, MAX_PART_TARGETS)
    part_rows = max(1, max_rows // chunk_rows) * chunk_rows
    for first in range(0, n_targets, part_rows):
        rows = np.arange(first, min(first + part_rows, n_targets))
        ratio_st = np.empty((n_samples, len(rows)), np.float32)
        for low in range(0, len(rows), chunk_rows):
            chunk = slice(low, low + chunk_rows)
            ratio_ts = findings.copy_ratios.read(rows[chunk], selection.columns)
            ratio_st[:, chunk] = ratio_ts.round(3).T
        yield rows, ratio_st
