"""What every kind of input is read into, and the checks that all of them end with."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.blocks.store import CHUNK_CELLS, MatrixStore
from covmodel.data.provenance import Provenance
from covmodel.inputs.counts.spool import ColumnSpool, Spool
from covmodel.inputs.targets import Source, check_zero_length, coordinates, order_repeats

WINDOWS, WINDOW_ROWS = 10, 40  # the rows on which columns are judged


@dataclass(frozen=True)
class Job:
    """What a reader may use."""

    spool: Path
    threads: int = 1
    progress: Callable[[float], None] = lambda _: None


@dataclass(frozen=True)
class Matrix:
    source: Source
    targets: pa.Table  # sorted
    samples: list[str]
    counts: Spool | ColumnSpool | MatrixStore
    rows: np.ndarray  # each target's row in `counts`
    provenance: Provenance  # its notes do not name the source
    header: str | None = None  # where the samples are named, if more can be said than the source
    digest: str | None = None  # of a store's counts
    sex: list[str] | None = None  # as a store declares it

    def noting(self, *notes: str) -> "Matrix":
        return replace(self, provenance=replace(self.provenance, notes=(*self.provenance.notes, *notes)))


def describe_count(source: Source, lines: np.ndarray, samples: Sequence[str]) -> Callable[[int, int], str]:
    return lambda row, column: f"{source.at(lines[row])}: the count of sample {samples[column]!r}"


def finish(matrix: Matrix) -> Matrix:
    """Gives repeated intervals an order that the input's does not sway, and checks those of no length."""
    counts, rows = matrix.counts, matrix.rows

    def key(tied: np.ndarray) -> np.ndarray:
        # The mean leads, so that joined files pair rows of like depth.
        batches = np.array_split(rows[tied], min(len(tied), 1 + len(tied) * len(matrix.samples) // CHUNK_CELLS))
        return np.array([int(row.mean()) << 32 | zlib.crc32(row) for batch in batches for row in counts.read(batch)])

    notes = check_zero_length(matrix.targets, matrix.source, lambda row: counts.read(rows[[row]]).max() <= 0)
    if (order := order_repeats(matrix.targets, key)) is not None:
        matrix = replace(matrix, targets=matrix.targets.take(order), rows=rows[order])
    return matrix.noting(*notes)


def drop_annotations(matrix: Matrix) -> Matrix:
    """Leaves out columns of whole numbers that cannot be read counts, whatever their names.

    Counts are at least as noisy as Poisson's. A pool, an exon's number, a gene's ID, a length or a position is not:
    from one target to the next it hardly moves, either by itself or against the coordinates.
    """
    n_targets, n_samples = len(matrix.targets), len(matrix.samples)
    if n_samples < 2 or n_targets < WINDOWS or not isinstance(matrix.counts, Spool):
        return matrix
    n_windows = max(1, min(WINDOWS, 4 * CHUNK_CELLS // (WINDOW_ROWS * n_samples)))
    firsts = np.linspace(0, max(0, n_targets - WINDOW_ROWS), n_windows).astype(int)
    judged = np.unique(firsts[:, None] + np.arange(min(WINDOW_ROWS, n_targets)))
    counts_ts = matrix.counts.read(matrix.rows[judged])
    steps_ts = np.diff(counts_ts, axis=0)
    _, start, end = (np.diff(values[judged]).astype(np.int32) for values in coordinates(matrix.targets))
    guides = (0 * start, end - start, start, end, start // 2 + end // 2)
    still_s = np.max([(np.abs(steps_ts - guide[:, None]) <= 1).mean(axis=0) for guide in guides], axis=0)
    # An empty library is still too, but is mostly zeros.
    dropped_s = (still_s >= (0.75 if len(judged) >= WINDOW_ROWS else 1)) & ((counts_ts <= 0).mean(axis=0) < 0.1)
    if not dropped_s.any() or dropped_s.all() or np.median(still_s[~dropped_s]) > 0.5:
        return matrix
    kept = tuple(np.flatnonzero(~dropped_s).tolist())
    names = ", ".join(matrix.samples[index] for index in np.flatnonzero(dropped_s))
    matrix = replace(
        matrix, samples=[matrix.samples[index] for index in kept], counts=replace(matrix.counts, kept=kept)
    )
    return matrix.noting(f"these columns are too regular to be read counts, and were taken for annotations: {names}.")
