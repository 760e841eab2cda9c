"""Make a Cohort from files, stores, a DataFrame or an array."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covmodel.blocks.runner import Runner, open_runner
from covmodel.core.log import get_logger
from covmodel.data.cohort import Cohort, InputTargets, ScratchFolder, StoreView
from covmodel.data.counts_pass import Counts
from covmodel.data.paralog_reads import ParalogReads
from covmodel.errors import CovmodelError, InputError
from covmodel.genome.paralogs import Group, without_overlaps
from covmodel.inputs.counts.contigs import settle_contigs
from covmodel.inputs.counts.formats import read_counts
from covmodel.inputs.counts.groups import gather_group
from covmodel.inputs.counts.join import Join
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.ordering import as_cohort_counts
from covmodel.inputs.counts.readers.cnvkit import without_antitargets
from covmodel.inputs.counts.readers.memory import read_array, read_frame
from covmodel.inputs.counts.sharing_out import read_inputs
from covmodel.inputs.intervals import TargetTable, read_target_table
from covmodel.inputs.labels import LabelValues, label_table, labels_in, split_labels
from covmodel.inputs.matching import annotate
from covmodel.inputs.paralog_file import read_paralogs, targeted_paralogs
from covmodel.inputs.progress import Progress
from covmodel.inputs.sample_sheet import DeclaredSex, parents_in, parse_sex, read_sheet, sample_table, sex_in
from covmodel.inputs.selection import Choice, Selection
from covmodel.inputs.targets import to_frame
from covmodel.io.paths import expand_inputs, is_store
from covmodel.io.text import FilePath

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)

# The share of the progress that goes to parsing, the rest being the pass that joins the counts. It is by judgement.
PARSING_SHARE = 0.9


def read_cohort(
    counts: FilePath | Sequence[FilePath],
    *,
    targets: FilePath | None = None,
    samples: FilePath | None = None,
    labels: str | Iterable[str] | None = None,
    regions: Choice = None,
    exclude_regions: Choice = None,
    exclude_samples: Choice = None,
    paralogs: FilePath | None = None,
    reference: FilePath | None = None,
    scratch: FilePath | None = None,
    client: "Client | None" = None,
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> Cohort:
    """Read count files and stores into a cohort.

    Each input's format is told from its content. Several inputs are joined by columns, so they need the same targets
    and different samples. A lone store is opened where it is, and any other counts are copied to a scratch folder.

    Parameters
    ----------
    counts
        One or more count files or stores. A folder, or a file that lists paths, stands for the inputs in it.
    targets
        A BED, interval_list or table that gives the targets' names, GC content, mappability or duplicated share.
    samples
        A sample sheet or PED file that declares each sample's sex, and any parents. It may be an .xlsx workbook.
    labels
        Columns of the sample sheet that hold technical labels, such as `["run", "barcode"]`. Calls that follow one of
        them are filtered.
    regions
        Select the targets that share a base with these. Each is a contig, `contig:start-end` or a file of intervals.
        The other targets still tell each sample's depth, sex and bias.
    exclude_regions
        Leave out the targets that share a base with these, which are given in the same way.
    exclude_samples
        Leave out these samples. Each is a name, or a file with a name at the start of each line.
    paralogs, reference
        A table of near-identical genes that are to be typed from these counts, and the FASTA file that they lie in.
        Counts of `count_reads` need neither, since they bring the paralogues that they were counted with.
    scratch
        Where to make the cohort's scratch folder. The default is the system's temporary folder.
    client
        A Dask client, whose workers parse and join the counts. They must see `scratch`. This process reads any input
        that they cannot see, such as a pipe.
    threads
        How many threads parse without a client.
    progress
        A function that is given the fraction done. Any thread may call it, but never two at once.

    Returns
    -------
    Cohort
        The cohort, with its targets in genome order. Its `notes` say what was assumed about the input.

    Raises
    ------
    InputError
        If an input is faulty, or the inputs do not fit together. The message names the file, line, cause and fix.
    CovmodelError
        If the scratch folder cannot be written.

    Examples
    --------
    >>> with read_cohort("counts/", targets="targets.tsv", exclude_samples=["S7"]) as cohort:  # doctest: +SKIP
    ...     cohort.save("cohort.zarr")
    """
    began = time.perf_counter()
    # The small files come first, so that a fault in one shows at once.
    details = _read_details(
        Selection(regions, exclude_regions, exclude_samples), targets, samples, split_labels(labels)
    )
    if paralogs is not None:
        details.paralogs = read_paralogs(paralogs, reference)
    paths = expand_inputs(counts, ignore=[*details.checksums, *details.selection.files])
    paths, notes = without_antitargets(paths)
    details.notes.extend(notes)
    if not paths:
        raise InputError("No counts were given. Give at least one count matrix.")

    reports = Progress(progress)
    with _new_folder(scratch) as folder:
        if len(paths) == 1 and is_store(paths[0]):
            join, store, digest = _open_in_place(paths[0], folder.path)
            reports.stage(0, 1)(1)
        else:
            join, store, digest = _read_and_join(paths, folder.path, client, threads, reports)
        _log_inputs(paths, join)
        cohort = _make_cohort(join, store, digest, details, folder)
    # Arrow keeps freed memory for itself, and the fit, which allocates elsewhere, could not reuse it.
    del join, details
    pa.default_memory_pool().release_unused()
    _log_cohort(cohort, time.perf_counter() - began)
    return cohort


def cohort_from_frame(
    frame: pd.DataFrame,
    *,
    sex: Mapping[Any, Any] | None = None,
    labels: LabelValues | None = None,
    scratch: FilePath | None = None,
) -> Cohort:
    """Make a cohort from a DataFrame that has the columns of a count matrix.

    Parameters
    ----------
    frame
        A row for each target, with `contig`, `start` and `end` (1-based and inclusive), and a column of counts for
        each sample. NaN is a no-call. It may also have `name`, `gc`, `mappability` and `duplicated`.
    sex
        The declared sex of each sample, by name: `"F"`, `"M"` or a karyotype such as `"XXY"`.
    labels
        The samples' technical labels, as in `{"run": {"S1": "A", "S2": "B"}}`. Calls that follow one are filtered.
    scratch
        Where to make the cohort's scratch folder. The default is the system's temporary folder.

    Returns
    -------
    Cohort
        The cohort, with its targets in genome order and its own copy of the counts.

    Raises
    ------
    InputError
        If the frame fails any of the checks that a file must pass.
    """
    return _from_memory(partial(read_frame, frame), sex, labels, scratch)


def cohort_from_array(
    counts: np.ndarray,
    targets: pd.DataFrame,
    samples: Sequence[str],
    *,
    sex: Mapping[Any, Any] | None = None,
    labels: LabelValues | None = None,
    scratch: FilePath | None = None,
) -> Cohort:
    """Make a cohort from an array of counts.

    Parameters
    ----------
    counts
        Read counts, of shape targets x samples. NaN or a masked cell is a no-call.
    targets
        A row for each row of `counts`, with `contig`, `start` and `end` (1-based and inclusive). It may also have
        `name`, `gc`, `mappability` and `duplicated`.
    samples
        A name for each column of `counts`.
    sex
        The declared sex of each sample, by name: `"F"`, `"M"` or a karyotype such as `"XXY"`.
    labels
        The samples' technical labels, as in `{"run": {"S1": "A", "S2": "B"}}`. Calls that follow one are filtered.
    scratch
        Where to make the cohort's scratch folder. The default is the system's temporary folder.

    Returns
    -------
    Cohort
        The cohort, with its targets in genome order and its own copy of the counts.

    Raises
    ------
    InputError
        If the shapes disagree, or the input fails any of the checks that a file must pass.
    """
    names = [str(name) for name in samples]
    return _from_memory(partial(read_array, np.asanyarray(counts), targets, names), sex, labels, scratch)


@dataclass
class _Details:
    """All that the user gave beside the counts."""

    selection: Selection = field(default_factory=Selection)
    target_table: TargetTable | None = None
    sex: DeclaredSex | None = None
    parents: pd.DataFrame | None = None
    labels: LabelValues = field(default_factory=dict)
    paralogs: list[Group] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _read_details(
    selection: Selection, targets: FilePath | None, samples: FilePath | None, labels: list[str]
) -> _Details:
    """Read the sample sheet and the target table, where they are given."""
    details = _Details(selection=selection, checksums=dict(selection.checksums))
    if labels and samples is None:
        raise InputError("--labels names columns of the sample sheet. Give that with --samples.")
    if samples is not None:
        name = os.fspath(samples)
        sheet = read_sheet(samples)
        details.checksums[name] = sheet.table.checksum
        details.notes.extend(sheet.table.notes)
        details.parents = parents_in(sheet)
        details.sex = sex_in(sheet)
        details.labels = labels_in(sheet, labels)
        if details.sex is None:
            details.notes.append(f"{name} has no sex column, so no sex is declared.")
        else:
            logger.info("Read the declared sex of %d samples from %s", len(details.sex.of_sample), name)
    if targets is not None:
        table = read_target_table(targets)
        details.target_table = table
        details.checksums[os.fspath(targets)] = table.checksum
        details.notes.extend(table.notes)
        logger.info("Read a table of %d targets from %s", len(table.targets), table.source.name)
    return details


def _from_memory(
    read: Callable[[ReadJob], Matrix],
    sex: Mapping[Any, Any] | None,
    labels: LabelValues | None,
    scratch: FilePath | None,
) -> Cohort:
    """Make a cohort from the one matrix that `read` gives."""
    details = _Details()
    if labels is not None:
        if not hasattr(labels, "items"):
            raise InputError(
                "Without a sample sheet, `labels` needs the values, as in {'run': {'S1': 'A', 'S2': 'B'}}."
            )
        details.labels = dict(labels.items())
    if sex is not None:
        parsed = {str(name): parse_sex(value, f"Sample {name!r}") for name, value in sex.items()}
        details.sex = DeclaredSex(source="`sex`", of_sample=parsed)
    with _new_folder(scratch) as folder:
        job = ReadJob(folder=_new_spool_folder(folder.path))
        join = Join.of(gather_group([(settle_contigs(read(job)), "in memory")], None, job))
        counts, digest = as_cohort_counts(join.spools, Runner(), progress=None)
        return _make_cohort(join, counts, digest, details, folder)


def _open_in_place(path: Path, folder: Path) -> tuple[Join, Counts, str]:
    """Return the join of a lone store, with its own counts and digest."""
    matrix, format_name = read_counts(path, ReadJob(folder=folder))
    assert matrix.digest is not None
    return Join(settle_contigs(matrix), format_name), matrix.counts, matrix.digest


def _read_and_join(
    paths: list[Path], folder: Path, client: "Client | None", threads: int, progress: Progress
) -> tuple[Join, Counts, str]:
    """Return the join of the inputs in the order given, with all their counts and the digest of those."""
    spool_folder = _new_spool_folder(folder)
    with open_runner(client, threads, reads=folder, writes=folder) as runner:
        join = read_inputs(paths, spool_folder, runner, progress, progress.stage(0, PARSING_SHARE))
        counts, digest = as_cohort_counts(join.spools, runner, progress.stage(PARSING_SHARE, 1 - PARSING_SHARE))
    return join, counts, digest


def _new_spool_folder(parent: Path) -> Path:
    folder = parent / "counts"
    folder.mkdir()
    return folder


def _make_cohort(join: Join, counts: Counts, digest: str, details: _Details, folder: ScratchFolder) -> Cohort:
    """Select and annotate the joined targets and samples."""
    targets = join.targets
    names = list(join.samples)
    notes = list(details.notes)
    kept_t, excluded_t = details.selection.kept_targets(targets)
    kept_s = details.selection.kept_samples(names)
    keeps_all = kept_t.all() and kept_s.all()
    if not keeps_all:
        notes.append(
            f"Selected {kept_t.sum():,} of {len(kept_t):,} targets and {kept_s.sum():,} of {len(kept_s):,} samples."
        )
        names = [names[index] for index in np.flatnonzero(kept_s)]
    table = details.target_table
    provenance = replace(join.provenance, contig_lengths=join.first.provenance.contig_lengths)
    if table is not None:
        has_pieces = "piece_size" in (provenance.recipe or {})
        targets = annotate(targets, join.first.source, table.targets, table.source, kept_t, has_pieces=has_pieces)
    samples, sample_notes = sample_table(names, details.sex, join.stored_sex)
    labels, label_notes = label_table(names, details.labels)
    notes.extend([*sample_notes, *label_notes])

    if not keeps_all:
        counts = StoreView.of(counts, kept_t, kept_s)
    pa.default_memory_pool().release_unused()  # to make room for the frame of targets
    frame = to_frame(targets)
    paralogs = [record.of_samples(names) for record in provenance.paralogs]
    if details.paralogs:
        targeted, paralog_notes = targeted_paralogs(details.paralogs, frame)
        notes.extend(paralog_notes)
        groups = without_overlaps([*(record.group for record in paralogs), *targeted])
        paralogs += [ParalogReads(group=group, sums_by_sample={}) for group in groups[len(paralogs) :]]
    provenance = replace(provenance, paralogs=tuple(paralogs))
    input_targets = None
    if not kept_t.all():
        input_targets = InputTargets(targets=frame, is_selected_t=kept_t, is_excluded_t=excluded_t)
        frame = frame[kept_t].reset_index(drop=True)
    return Cohort(
        targets=frame,
        samples=samples,
        labels=labels,
        store=counts,
        digest=digest,
        provenance=provenance.extended(checksums=details.checksums, notes=notes),
        folder=folder,
        input_targets=input_targets,
        parents=details.parents,
    )


@contextmanager
def _new_folder(parent: FilePath | None) -> Iterator[ScratchFolder]:
    """Yield a scratch folder that is kept only if the block succeeds."""
    folder = ScratchFolder(parent)
    try:
        yield folder
    except OSError as error:
        folder.remove()
        raise CovmodelError(
            f"{folder.path.parent}: cannot write the counts there ({error.strerror or error}). "
            "Free some space, or choose another scratch folder."
        ) from error
    except BaseException:
        folder.remove()
        raise


def _log_inputs(paths: list[Path], join: Join) -> None:
    inputs = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more"
    logger.info("Read counts from %s (%s)", inputs, ", ".join(f"{name}: {n}" for name, n in join.formats.items()))


def _log_cohort(cohort: Cohort, seconds: float) -> None:
    logger.info(
        "The cohort has %d samples x %d targets, and took %.1f s to read",
        len(cohort.samples),
        len(cohort.targets),
        seconds,
    )
