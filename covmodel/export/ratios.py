"""Denoised copy ratios, as one matrix or as a track for each sample. Both are written a few chunks at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from covmodel.export.selection import Selection
from covmodel.io import bgzf
from covmodel.io.tsv import tsv_bytes
from covmodel.vcf.text import contig_name

MATRIX_CELLS, TRACK_CELLS = 2_000_000, 16_000_000  # each batch of the tracks opens every sample's file
MAX_BATCH_ROWS = 100_000


def write_matrix(selection: Selection, folder: Path) -> None:
    places = pa.Table.from_pandas(selection.result.targets[["contig", "start", "end", "name"]], preserve_index=False)
    with open(folder / "copy_ratios.tsv.gz", "wb") as file:
        for rows, ratio_st in _batches(selection, MATRIX_CELLS):
            ratios = pa.array(ratio_st.ravel(), from_pandas=True)
            columns = [ratios[low : low + len(rows)] for low in range(0, len(ratios), len(rows))]
            table = pa.table([*places.take(rows).columns, *columns], names=[*places.column_names, *selection.names])
            if rows[0] == 0:  # on its own, as a name with a quote makes for slower writing
                bgzf.write_blocks(file, tsv_bytes(table.slice(0, 0)))
            bgzf.write_blocks(file, tsv_bytes(table, header=False))
        file.write(bgzf.END_OF_FILE)


def write_tracks(selection: Selection, folder: Path) -> None:
    targets = selection.result.targets
    (folder / "tracks").mkdir()
    for rows, ratio_st in _batches(selection, TRACK_CELLS):
        places = targets.iloc[rows][["contig", "start", "end"]].itertuples(index=False)
        starts = pa.array([f"{contig_name(contig)}\t{start - 1}\t{end}\t" for contig, start, end in places])
        for stem, ratio_t in zip(selection.stems, ratio_st, strict=True):
            values = pa.array(ratio_t, from_pandas=True).cast(pa.string())
            lines = pc.binary_join_element_wise(starts, values, "\n", "").drop_null()
            with open(folder / "tracks" / f"{stem}.bedgraph.gz", "ab") as file:
                bgzf.write_blocks(
                    file, pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
                )
                if rows[-1] == len(targets) - 1:
                    file.write(bgzf.END_OF_FILE)


def _batches(selection: Selection, cells: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ratios, size = selection.result.copy_ratios, selection.result.evidence.array("counts").chunk_rows
    n_targets, step = len(ratios.region_t), max(1, min(cells // len(selection.columns), MAX_BATCH_ROWS) // size) * size
    for first in range(0, n_targets, step):
        rows = np.arange(first, min(first + step, n_targets))
        ratio_st = np.empty((len(selection.columns), len(rows)), np.float32)
        for low in range(0, len(rows), size):
            ratio_st[:, low : low + size] = ratios.read(rows[low : low + size])[:, selection.columns].round(3).T
        yield rows, ratio_st
