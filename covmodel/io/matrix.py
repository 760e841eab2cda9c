"""One count matrix, from a file or from memory, checked and spooled to disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.blocks.store import CHUNK_CELLS
from covmodel.io.columns import Columns, check_sample_names, find_columns, names_coordinates
from covmodel.io.spool import Spool
from covmodel.io.table import open_table
from covmodel.io.targets import (
    Source,
    check_target_count,
    check_zero_length,
    parse_targets,
    sort_targets,
    target_chunks,
)
from covmodel.io.text import Chunk, FilePath
from covmodel.io.threads import map_stream
from covmodel.io.values import as_counts, checked_counts

# Arrow has a fixed cost for each column of each chunk, so the chunks of a wide matrix must be larger.
CHUNK_BYTES_PER_COLUMN = 1024
MAX_CHUNK_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Matrix:
    """What every kind of input is read into."""

    source: Source
    targets: pd.DataFrame  # sorted; `line` is each target's row in the spool
    samples: list[str]
    spool: Spool
    checksums: dict[str, str]
    notes: list[str]


def read_matrix(
    path: FilePath, spool_path: Path, seen: dict[str, str], threads: int, progress: Callable[[float], None]
) -> Matrix:
    """`seen` holds the samples of the files before this one, and gains this one's."""
    with open_table(path, names_coordinates, "contig, start, end (1-based) and each sample") as table:
        file, source = table.file, Source(table.file.path)
        columns = find_columns(table.names, source.at(table.header_line))
        samples = [table.names[index] for index in columns.samples]
        check_sample_names(samples, source.at(table.header_line), seen)
        spool = Spool(spool_path, len(samples))
        file.chunk_bytes = max(file.chunk_bytes, min(CHUNK_BYTES_PER_COLUMN * len(samples), MAX_CHUNK_BYTES))

        def parse(chunk: Chunk) -> pa.Table:
            cells, lines = table.cells(chunk, columns.samples)
            targets = parse_targets(cells, lines, columns, source)
            spool.write(lines, as_counts(cells.select(columns.samples), _describe_count(source, lines, samples)))
            progress(file.fraction_read)
            return targets

        parts = map_stream(parse, target_chunks(table), threads)
    targets, notes = _finish_targets(parts, source, spool)
    return Matrix(source, targets, samples, spool, {file.path: file.checksum}, columns.notes(source.name) + notes)


def matrix_from_memory(
    counts: pd.DataFrame | np.ndarray,
    targets: pd.DataFrame,
    columns: Columns,
    samples: list[str],
    source: Source,
    spool_path: Path,
) -> Matrix:
    """`columns` describes `targets`. Messages count rows from 0, as `iloc` does."""
    check_sample_names(samples, source.name, {})
    check_target_count(len(targets), source)
    lines = np.arange(len(targets))
    used = list(columns.roles.values())
    narrowed = find_columns([columns.names[index] for index in used], source.name)
    parsed = parse_targets(_to_arrow(targets.iloc[:, used]), lines, narrowed, source)
    spool = Spool(spool_path, len(samples))
    step = max(1, 16 * CHUNK_CELLS // len(samples))
    for low in range(0, len(lines), step):
        rows = slice(low, low + step)
        describe = _describe_count(source, lines[rows], samples)
        block = counts.iloc[rows] if isinstance(counts, pd.DataFrame) else counts[rows]
        if isinstance(block, np.ndarray) and block.dtype.kind in "iuf":
            numbers = np.ma.filled(block.astype(float), np.nan) if np.ma.is_masked(block) else np.asarray(block)
            spool.write(lines[rows], checked_counts(numbers, describe))
        else:
            spool.write(lines[rows], as_counts(_to_arrow(pd.DataFrame(block)), describe))
    targets, notes = _finish_targets([parsed], source, spool)
    return Matrix(source, targets, samples, spool, {}, notes)


def _finish_targets(parts: list[pa.Table], source: Source, spool: Spool) -> tuple[pd.DataFrame, list[str]]:
    targets = sort_targets(parts, source, spool.fingerprint)
    return targets, check_zero_length(targets, source, lambda row: spool.read(np.array([row["line"]])).max() <= 0)


def _describe_count(source: Source, lines: np.ndarray, samples: Sequence[str]) -> Callable[[int, int], str]:
    return lambda row, column: f"{source.at(lines[row])}: the count of sample {samples[column]!r}"


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Columns that are not numbers go through text, and so meet the same checks as a file's cells."""
    arrays = [
        pa.array(column if column.dtype.kind in "iuf" else column.astype("string")) for _, column in frame.items()
    ]
    return pa.table(arrays, names=list(map(str, frame.columns)))
