"""Make a Cohort from files, a DataFrame or an array."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.blocks.store import MatrixStore
from covmodel.cohort import Cohort, Provenance, ScratchFolder
from covmodel.errors import CovmodelError, InputError
from covmodel.io.columns import find_columns
from covmodel.io.matrix import Matrix, matrix_from_memory, read_matrix
from covmodel.io.sample_sheet import declare_sex, parse_sex, read_sample_sheet
from covmodel.io.spool import Spool
from covmodel.io.store import is_store, open_store, stripes, write_counts
from covmodel.io.target_table import read_target_table
from covmodel.io.targets import Source, annotate, fill_annotations, require_same_targets
from covmodel.io.text import FilePath

PARSING_SHARE = 0.8  # of the time, the rest being the writing of the store


def read_cohort(
    counts: FilePath | Sequence[FilePath],
    *,
    targets: FilePath | None = None,
    samples: FilePath | None = None,
    scratch: FilePath | None = None,
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> Cohort:
    """Read count matrices, joined by columns, with an optional target table and sample sheet.

    The counts go to a private folder under `scratch` (default: the system's temporary folder). `progress` is given
    the fraction done, from any thread but never from two at once. Bad input raises InputError.
    """
    paths = [counts] if isinstance(counts, str | os.PathLike) else list(counts)
    if not paths:
        raise InputError("No counts were given. Give at least one count matrix.")
    stage = _Progress(progress).stage
    checksums: dict[str, str] = {}
    notes: list[str] = []
    # The small files come first, so that a fault in one shows at once.
    sex = table = None
    if samples is not None:
        sex, checksums[os.fspath(samples)] = read_sample_sheet(samples)
        if sex is None:
            notes.append(f"{os.fspath(samples)} has no sex column, so no sex is declared.")
    if targets is not None:
        table, checksums[os.fspath(targets)], table_notes = read_target_table(targets)
        notes += table_notes

    with _new_folder(scratch) as folder:
        if len(paths) == 1 and is_store(paths[0]):
            joined, sample_table, store, digest, saved = open_store(paths[0])
            if targets is not None and table is not None:
                joined["line"] = np.arange(len(joined))
                source = Source(os.fspath(paths[0]), "target")
                joined = annotate(joined, source, table, Source(os.fspath(targets))).drop(columns="line")
            if sex is not None:
                sample_table, sheet_notes = declare_sex(list(sample_table["sample"]), sex, str(samples))
                notes += sheet_notes
            saved = Provenance(saved.checksums | checksums, (*saved.notes, *notes), saved.recipe, saved.counted_by)
            return Cohort(joined, sample_table, store, digest, saved, folder)
        seen: dict[str, str] = {}
        spools: list[tuple[Spool, np.ndarray]] = []
        share = PARSING_SHARE / len(paths)
        for index, path in enumerate(paths):
            matrix = read_matrix(path, folder.path / f"{index}.spool", seen, threads, stage(index * share, share))
            lines = matrix.targets["line"].to_numpy()
            if not index:
                joined, first = matrix.targets, matrix.source
            else:
                require_same_targets(matrix.targets, matrix.source, joined, first)
                joined = fill_annotations(joined, matrix.targets)
                if np.array_equal(lines, spools[-1][1]):
                    lines = spools[-1][1]  # else memory would grow with files x targets
            spools.append((matrix.spool, lines))
            checksums |= matrix.checksums
            notes += matrix.notes
        if targets is not None and table is not None:
            joined = annotate(joined, first, table, Source(os.fspath(targets)))
        sample_table, sheet_notes = declare_sex(list(seen), sex, str(samples))
        store, digest = _write_store(folder, spools, threads, stage(PARSING_SHARE, 1 - PARSING_SHARE))
        provenance = Provenance(checksums, (*notes, *sheet_notes))
        return Cohort(joined.drop(columns="line"), sample_table, store, digest, provenance, folder)


def cohort_from_frame(
    frame: pd.DataFrame, *, sex: Mapping[Any, Any] | None = None, scratch: FilePath | None = None
) -> Cohort:
    """A cohort from the columns of a count matrix. NaN is a no-call. `sex` maps sample names to declared sex."""
    source = Source("The DataFrame", "row")
    columns = find_columns(list(map(str, frame.columns)), source.name)
    samples = [columns.names[index] for index in columns.samples]
    with _new_folder(scratch) as folder:
        counts = frame.iloc[:, columns.samples]
        matrix = matrix_from_memory(counts, frame, columns, samples, source, folder.path / "0.spool")
        return _cohort_from_matrix(matrix, sex, folder, columns.notes(source.name))


def cohort_from_array(
    counts: np.ndarray,
    targets: pd.DataFrame,
    samples: Sequence[str],
    *,
    sex: Mapping[Any, Any] | None = None,
    scratch: FilePath | None = None,
) -> Cohort:
    """A cohort from counts of shape targets x samples. NaN or a masked cell is a no-call."""
    source = Source("The array", "row")
    counts = np.asanyarray(counts)
    if counts.shape != (len(targets), len(samples)):
        raise InputError(
            f"The array has shape {counts.shape}, but there are {len(targets):,} targets and {len(samples):,} samples. "
            "Give a row for each target and a column for each sample."
        )
    columns = find_columns(list(map(str, targets.columns)), "The targets")
    with _new_folder(scratch) as folder:
        matrix = matrix_from_memory(counts, targets, columns, list(map(str, samples)), source, folder.path / "0.spool")
        return _cohort_from_matrix(matrix, sex, folder, [])


def _cohort_from_matrix(
    matrix: Matrix, sex: Mapping[Any, Any] | None, folder: ScratchFolder, notes: list[str]
) -> Cohort:
    if sex is not None:
        sex = {str(name): parse_sex(value, f"Sample {name!r}") for name, value in sex.items()}
    samples, sex_notes = declare_sex(matrix.samples, sex, "`sex`")
    store, digest = _write_store(folder, [(matrix.spool, matrix.targets["line"].to_numpy())], 1, lambda _: None)
    provenance = Provenance({}, (*notes, *matrix.notes, *sex_notes))
    return Cohort(matrix.targets.drop(columns="line"), samples, store, digest, provenance, folder)


def _write_store(
    folder: ScratchFolder, spools: list[tuple[Spool, np.ndarray]], threads: int, progress: Callable[[float], None]
) -> tuple[MatrixStore, str]:
    """Gathers the given lines of each spool, side by side, and removes the spools."""
    shape = len(spools[0][1]), sum(spool.n_samples for spool, _ in spools)
    blocks = (np.hstack([spool.read(lines[rows]) for spool, lines in spools]) for rows in stripes(shape))
    store = write_counts(folder.path / "counts.zarr", shape, blocks, threads, progress)
    for spool, _ in spools:
        spool.path.unlink()
    pa.default_memory_pool().release_unused()  # the fit allocates elsewhere, and could not reuse it
    return store


@contextmanager
def _new_folder(parent: FilePath | None) -> Iterator[ScratchFolder]:
    """A scratch folder that is kept only if all goes well."""
    folder = ScratchFolder(parent)
    try:
        yield folder
    except BaseException as error:
        folder.remove()
        if isinstance(error, OSError):
            raise CovmodelError(
                f"{folder.path.parent}: cannot write the counts there ({error.strerror or error}). "
                "Free some space, or choose another scratch folder."
            ) from error
        raise


class _Progress:
    """Turns the reports of several stages and threads into one rising fraction."""

    def __init__(self, callback: Callable[[float], None] | None) -> None:
        self._callback, self._lock, self._done = callback, threading.Lock(), 0.0

    def stage(self, start: float, share: float) -> Callable[[float], None]:
        def report(fraction: float) -> None:
            with self._lock:
                self._done = max(self._done, start + share * fraction)
                if self._callback:
                    self._callback(self._done)

        return report
