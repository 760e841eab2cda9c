"""What every reader of counts is given, and what it returns."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from covmodel.blocks.runner import Runner
from covmodel.blocks.store import CHUNK_CELLS, MatrixStore
from covmodel.data.provenance import Provenance
from covmodel.inputs.counts.known_targets import KnownTargets
from covmodel.inputs.counts.spool import SideBySide, Spool
from covmodel.inputs.progress import Report, part_of
from covmodel.inputs.targets import Source, check_zero_length, order_repeats
from covmodel.inputs.values import DescribeCell

CRC_BITS = 32


class NeedsOneReader(Exception):
    """An input cannot be parsed in spans, for its format or for some fault."""


def _ignore(_fraction: float) -> None:
    pass


@dataclass(frozen=True)
class ReadJob:
    """What a reader may use."""

    folder: Path  # for spools
    threads: int = 1
    progress: Report = _ignore
    runner: Runner | None = None  # if the file is to be parsed in spans, by its tasks
    keeps_text: bool = False  # whether later inputs would use `Matrix.known`
    known: KnownTargets | None = None  # of the cohort's first input

    def part(self, index: int, n_parts: int) -> "ReadJob":
        """Return the job of one of several equal parts."""
        return replace(self, progress=part_of(self.progress, index, n_parts))


@dataclass(frozen=True)
class Matrix:
    """One input that has been read. Its counts are on disk, in the order of the input."""

    source: Source
    targets: pa.Table  # sorted
    samples: list[str]
    counts: Spool | SideBySide | MatrixStore
    rows: np.ndarray  # each target's row in `counts`
    provenance: Provenance  # its notes do not name the source
    header: str | None = None  # the words for where the samples are named, if more can be said than the source
    digest: str | None = None  # of a store's counts
    sex: list[str] | None = None  # as a store declares it
    known: KnownTargets | None = None  # if the job keeps the text

    @property
    def name(self) -> str:
        """The path of its file, or else the name of its source."""
        return next(iter(self.provenance.checksums), self.source.name)

    def with_notes(self, notes: Sequence[str]) -> "Matrix":
        """Return the matrix with more notes for the user."""
        return replace(self, provenance=self.provenance.extended(notes=notes))


def rows_of(targets: pa.Table) -> np.ndarray:
    """Return the row that each target has in its input, where remarks and empty lines are not counted."""
    line_t = targets["line"].to_numpy()
    line_t = line_t - line_t.min()
    if line_t.max() < len(line_t):
        return line_t
    is_row = np.zeros(line_t.max() + 1, bool)
    is_row[line_t] = True
    return np.cumsum(is_row)[line_t] - 1


def count_describer(source: Source, lines: np.ndarray, samples: Sequence[str]) -> DescribeCell:
    """Return the function that names a count in a message, given its row among `lines` and its column."""
    return lambda row, column: f"{source.at(lines[row])}: the count of sample {samples[column]!r}"


def settle_targets(matrix: Matrix) -> Matrix:
    """Make the two checks of the targets that need their counts.

    An interval of no length is refused if it has reads. Repeats of an interval get an order that does not depend on
    that of the input.
    """

    def has_no_reads(target: int) -> bool:
        return matrix.counts.read(matrix.rows[[target]]).max() <= 0

    notes = check_zero_length(matrix.targets, matrix.source, is_excused=has_no_reads)
    order = order_repeats(matrix.targets, key=lambda tied: _keys_of_counts(matrix, tied))
    if order is not None:
        matrix = replace(matrix, targets=matrix.targets.take(order), rows=matrix.rows[order])
    return matrix.with_notes(notes)


def _keys_of_counts(matrix: Matrix, targets: np.ndarray) -> np.ndarray:
    """Return a sort key for each of the targets. The mean count leads, so that joined files pair rows of like depth."""
    n_reads = min(len(targets), 1 + len(targets) * len(matrix.samples) // CHUNK_CELLS)
    keys = []
    for rows in np.array_split(matrix.rows[targets], n_reads):
        for counts_s in matrix.counts.read(rows):
            keys.append((int(counts_s.mean()) << CRC_BITS) | zlib.crc32(counts_s))
    return np.array(keys)
