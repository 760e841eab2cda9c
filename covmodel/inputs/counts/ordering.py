"""Bring spooled counts into genome order and into one spool, which a cohort then reads in place of a store."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from covmodel.blocks.runner import Runner
from covmodel.data.counts_pass import Counts, pass_over
from covmodel.errors import InputError
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.spool import Piece, SideBySide, Spool, stretch_borders, write_piece
from covmodel.inputs.progress import Report

INDEX_NAME = "index.json"
# These are by judgement, and sway only speed and memory. A stripe is some rows of all samples.
COPIED_STRIPE_CELLS = 1_600_000  # each stripe needs a read of each spool
CHECKED_STRIPE_CELLS = 400_000  # such a stripe stays in the cache
MIN_CELLS_IN_STRETCH = 4_000  # on average; rows that are more scattered are copied, to save a seek for each


@dataclass(frozen=True)
class SpooledCounts:
    """A handle on a cohort's spool. The list of its pieces is in a file, since every task would carry it."""

    path: Path
    shape: tuple[int, int]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some rows."""
        try:
            return _open_spool(self.path).read(rows)
        except FileNotFoundError as error:
            raise InputError(f"{error.filename} is missing. Keep the cohort open while it is in use.") from None


@lru_cache(maxsize=2)  # a folder is never used for other counts
def _open_spool(path: Path) -> Spool:
    n_samples, pieces, kept = json.loads((path / INDEX_NAME).read_bytes())
    return Spool(path=path, n_samples=n_samples, pieces=tuple(map(Piece._make, pieces)), kept=kept)


def in_genome_order(matrix: Matrix, folder: Path, runner: Runner) -> Spool:
    """Return a spool of an input's counts, with a row for each of its sorted targets."""
    counts = matrix.counts
    shape = (len(matrix.targets), len(matrix.samples))
    n_breaks = len(stretch_borders(matrix.rows)) - 2
    if isinstance(counts, Spool) and n_breaks * MIN_CELLS_IN_STRETCH <= shape[0] * shape[1]:
        return counts.reordered(matrix.rows)
    spool, _ = _copy(_Reordered(counts=counts, rows=matrix.rows, shape=shape), folder, runner)
    if isinstance(counts, Spool | SideBySide):  # a store is the user's, and stays
        counts.discard()
    return spool


def merged(spools: Sequence[Spool], runner: Runner, progress: Report | None = None) -> tuple[Spool, str]:
    """Move the samples of several spools into one. Return that, and the digest of its counts."""
    sources = SideBySide(spools=tuple(spools))
    spool, digest = _copy(sources, sources.path, runner, progress)
    sources.discard()
    return spool, digest


def as_cohort_counts(spools: Sequence[Spool], runner: Runner, progress: Report | None) -> tuple[SpooledCounts, str]:
    """Return the samples of all spools as the counts of a cohort, and their digest."""
    if len(spools) > 1:
        spool, digest = merged(spools, runner, progress)
    else:
        spool = spools[0]
        digest, _ = pass_over(spool, max(1, CHECKED_STRIPE_CELLS // spool.shape[1]), runner, progress=progress)
    (spool.path / INDEX_NAME).write_text(json.dumps([spool.n_samples, spool.pieces, spool.kept]))
    return SpooledCounts(path=spool.path, shape=spool.shape), digest


@dataclass(frozen=True)
class _Reordered:
    """Counts that are read in another order of their rows."""

    counts: Counts
    rows: np.ndarray
    shape: tuple[int, int]

    @property
    def path(self) -> Path:
        return self.counts.path

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.counts.read(self.rows[rows])


def _copy(counts: Counts, folder: Path, runner: Runner, progress: Report | None = None) -> tuple[Spool, str]:
    n_samples = counts.shape[1]
    stripe_rows = max(1, COPIED_STRIPE_CELLS // n_samples)
    digest, pieces = pass_over(counts, stripe_rows, runner, partial(_write_stripe, folder), progress)
    return Spool(path=folder, n_samples=n_samples, pieces=tuple(pieces)), digest


def _write_stripe(folder: Path, _first_row: int, counts_ts: np.ndarray) -> Piece:
    return write_piece(folder, counts_ts)
