"""Make a Cohort from files, stores, a DataFrame or an array."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.blocks.store import MatrixStore
from covmodel.core.threads import map_ahead
from covmodel.data.cohort import Cohort, Counts, ScratchFolder, StoreView
from covmodel.data.cohort_store import write_counts
from covmodel.errors import CovmodelError, InputError
from covmodel.inputs.counts.join import Join
from covmodel.inputs.counts.matrix import Job, Matrix
from covmodel.inputs.counts.read_arrays import read_array, read_frame, read_hdf5, read_parquet
from covmodel.inputs.counts.read_store import read_store
from covmodel.inputs.counts.read_text import read_text
from covmodel.inputs.intervals import read_target_table
from covmodel.inputs.matching import annotate
from covmodel.inputs.sample_sheet import declare_sex, parse_sex, read_sample_sheet
from covmodel.inputs.selection import Given, Selection
from covmodel.inputs.targets import to_frame
from covmodel.io.paths import expand_inputs, is_store
from covmodel.io.text import FilePath

PARSING_SHARE = 0.8  # of the time, the rest being the writing of the store
MAX_FILES_AT_ONCE = 16  # each holds its targets, and more would only wait for the GIL


def read_cohort(
    counts: FilePath | Sequence[FilePath],
    *,
    targets: FilePath | None = None,
    samples: FilePath | None = None,
    regions: Given = None,
    exclude_regions: Given = None,
    exclude_samples: Given = None,
    scratch: FilePath | None = None,
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> Cohort:
    """Read count files and stores, joined by columns, with an optional target table and sample sheet.

    A folder or a list file stands for many inputs. `regions` and `exclude_regions` take contigs, "contig:start-end"
    and files of intervals, and `exclude_samples` takes names and files of names. A lone store is opened where it is.
    Other counts go to a private folder under `scratch` (default: the system's temporary folder). `progress` is given
    the fraction done, from any thread but never from two at once. Bad input raises InputError.
    """
    # The small files come first, so that a fault in one shows at once.
    selection = Selection(regions, exclude_regions, exclude_samples)
    checksums, notes = dict(selection.checksums), []
    sex = table = None
    if samples is not None:
        sex, checksums[os.fspath(samples)] = read_sample_sheet(samples)
        if sex is None:
            notes.append(f"{os.fspath(samples)} has no sex column, so no sex is declared.")
    if targets is not None:
        table = read_target_table(targets)
        checksums[os.fspath(targets)] = table.checksum
        notes += table.notes
    paths = _without_antitargets(expand_inputs(counts, ignore=[*checksums, *selection.files]), notes)
    if not paths:
        raise InputError("No counts were given. Give at least one count matrix.")

    with _new_folder(scratch) as folder:
        report = _Progress(progress)
        join = _read_all(paths, folder.path, threads, report)
        joined, names = join.targets, list(join.samples)
        kept_t, kept_s = selection.targets(joined), selection.samples(names)
        if selected := not (kept_t.all() and kept_s.all()):
            notes.append(
                f"Selected {kept_t.sum():,} of {len(kept_t):,} targets and {kept_s.sum():,} of {len(names):,} samples."
            )
            joined, names = joined.filter(kept_t), [names[index] for index in np.flatnonzero(kept_s)]
        if table is not None:
            joined = annotate(joined, join.first.source, table.targets, table.source)
        sample_table, sheet_notes = declare_sex(names, sex, str(samples), join.sex)
        store, digest = _store(join, folder, threads, report.stage(PARSING_SHARE, 1 - PARSING_SHARE))
        view: Counts = StoreView.of(store, kept_t, kept_s) if selected else store
        read = join.provenance
        provenance = replace(read, checksums=read.checksums | checksums, notes=(*read.notes, *notes, *sheet_notes))
        pa.default_memory_pool().release_unused()
        cohort = Cohort(to_frame(joined), sample_table, view, digest, provenance, folder)
    del join, joined, table, selection
    pa.default_memory_pool().release_unused()  # the fit allocates elsewhere, and could not reuse it
    return cohort


def cohort_from_frame(
    frame: pd.DataFrame, *, sex: Mapping[Any, Any] | None = None, scratch: FilePath | None = None
) -> Cohort:
    """A cohort from the columns of a count matrix. NaN is a no-call. `sex` maps sample names to declared sex."""
    return _from_memory(lambda job: read_frame(frame, job), sex, scratch)


def cohort_from_array(
    counts: np.ndarray,
    targets: pd.DataFrame,
    samples: Sequence[str],
    *,
    sex: Mapping[Any, Any] | None = None,
    scratch: FilePath | None = None,
) -> Cohort:
    """A cohort from counts of shape targets x samples. NaN or a masked cell is a no-call."""
    return _from_memory(
        lambda job: read_array(np.asanyarray(counts), targets, list(map(str, samples)), job), sex, scratch
    )


def _from_memory(read: Callable[[Job], Matrix], sex: Mapping[Any, Any] | None, scratch: FilePath | None) -> Cohort:
    if sex is not None:
        sex = {str(name): parse_sex(value, f"Sample {name!r}") for name, value in sex.items()}
    with _new_folder(scratch) as folder:
        join = Join(read(Job(folder.path / "0.spool")), folder.path)
        samples, notes = declare_sex(list(join.samples), sex, "`sex`", {})
        provenance = replace(join.provenance, notes=(*join.provenance.notes, *notes))
        return Cohort(to_frame(join.targets), samples, *_store(join, folder, 1, lambda _: None), provenance, folder)


def _without_antitargets(paths: list[Path], notes: list[str]) -> list[Path]:
    """CNVkit writes two files for each sample, side by side."""
    given = set(map(str, paths))
    kept = [
        path
        for path in paths
        if ".antitargetcoverage." not in path.name or str(path).replace(".antitargetcov", ".targetcov") not in given
    ]
    if len(kept) < len(paths):
        notes.append(f"CNVkit's off-target bins are not used: {len(paths) - len(kept):,} antitargetcoverage files.")
    return kept


def _read_all(paths: list[Path], folder: Path, threads: int, progress: "_Progress") -> Join:
    at_once, share = min(threads, len(paths), MAX_FILES_AT_ONCE), PARSING_SHARE / len(paths)

    def read(index: int) -> Matrix:
        job = Job(folder / f"{index}.spool", threads // at_once, progress.stage(index * share, share))
        return _reader(paths[index])(paths[index], job)

    with closing(map_ahead(read, range(len(paths)), at_once, on_abort=progress.interrupt)) as matrices:
        join = Join(next(matrices), folder)
        for matrix in matrices:
            join.add(matrix)
    return join


def _reader(path: Path) -> Callable[[Path, Job], Matrix]:
    if is_store(path):
        return read_store
    if not path.is_file() or not os.access(path, os.R_OK):  # a pipe can be read only once
        return read_text
    with path.open("rb") as file:
        return {b"PAR1": read_parquet, b"\x89HDF": read_hdf5}.get(file.read(4), read_text)


def _store(
    join: Join, folder: ScratchFolder, threads: int, progress: Callable[[float], None]
) -> tuple[MatrixStore, str]:
    first = join.first
    if isinstance(first.counts, MatrixStore) and first.digest and len(first.samples) == len(join.samples):
        progress(1)
        return first.counts, first.digest
    shape = len(first.targets), len(join.samples)
    return write_counts(folder.path / "counts.zarr", shape, join.blocks(), threads, progress)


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
        self._callback, self._lock, self._done, self._interrupted = callback, threading.Lock(), 0.0, False

    def interrupt(self) -> None:
        """Ends each reader at its next report, so that a fault or Ctrl-C does not wait for whole files."""
        self._interrupted = True

    def stage(self, start: float, share: float) -> Callable[[float], None]:
        def report(fraction: float) -> None:
            if self._interrupted:
                raise InterruptedError
            with self._lock:
                self._done = max(self._done, start + share * fraction)
                if self._callback:
                    self._callback(self._done)

        return report
