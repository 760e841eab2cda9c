"""Count a cohort's files: check them, count those that have no saved tally, and write the matrix."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covmodel.blocks.pool import Future, Pool
from covmodel.core.log import get_logger
from covmodel.counting.header import AlignmentFile
from covmodel.counting.losses import loss_notes
from covmodel.counting.matrix import paralog_heading, write_matrix
from covmodel.counting.options import CountOptions
from covmodel.counting.plan import Plan
from covmodel.counting.preflight import Preflight, shortened
from covmodel.counting.route import SPAN_BYTES
from covmodel.counting.saved import SavedTally, WorkFolder
from covmodel.counting.task import FileOutcome, FileTask, start_counting
from covmodel.errors import CovmodelError, InputError
from covmodel.genome.paralogs import Group
from covmodel.io.atomic import existing_parent
from covmodel.io.lock import sole_writer
from covmodel.io.paths import expand_inputs
from covmodel.io.text import FilePath

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)

MISMATCHES_TO_STOP = 8  # by judgement: if the first so many files all fit another assay, the others would too
DRAIN_SECONDS = 1  # to wait for a cluster's tasks after an error. By judgement short, since a file may take minutes.
PARTS_PER_THREAD = 4  # by judgement: the threads then end at about the same time, and the tasks stay few


@dataclass(frozen=True)
class Counted:
    """What `count_reads` wrote.

    Attributes
    ----------
    path
        The count matrix.
    samples
        The names of its samples, in the order of its columns.
    n_targets
        The number of its rows.
    n_reused
        The number of files whose counts were taken from an earlier, unfinished run.
    notes
        What the user should know, such as that overlapping targets were merged.
    """

    path: Path
    samples: list[str]
    n_targets: int
    n_reused: int
    notes: list[str]


def count_reads(
    files: FilePath | Sequence[FilePath],
    out: FilePath,
    *,
    targets: FilePath | None = None,
    client: Client | None = None,
    threads: int = 1,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Counted:
    """Count the reads of BAM and CRAM files, and write them as a count matrix.

    Parameters
    ----------
    files
        BAM or CRAM files that are sorted by position and have one sample each, or folders or lists of them.
    out
        The matrix to be written. It is gzipped if its name ends in `.gz`.
    targets
        A BED file, an interval_list or a table. Only the assay "genome" can do without.
    client
        A Dask client whose workers count the files. Without one, they are counted on threads.
    threads
        The number of threads that count if there is no client. They share a file if it is a large part of the work.
    overwrite
        Whether an existing `out` may be replaced.
    progress
        A function that is called with the share of the files that are done.
    **options
        The options of `covmodel count`: `assay`, `padding`, `bin_size`, `min_mapq`, `piece_size`, `reference`,
        `paralogs`, `name_by_file` and `trust_assay`.

    Returns
    -------
    Counted
        The matrix's path, samples and size, and notes for the user.

    Raises
    ------
    InputError
        If an option or an input is bad. A bad file does not stop the others, and a rerun takes up their counts.
    CovmodelError
        If `out` exists or cannot be written.
    """
    count_options = CountOptions(**options)
    out = Path(out)
    paths = expand_inputs(files)
    inputs = [path for path in (*paths, targets, count_options.reference, count_options.paralogs) if path]
    _check_out(out, overwrite, inputs)
    if client:
        from covmodel.blocks.cluster.workers import check_workers  # threads need not wait for asyncio and ssl

        check_workers(client, existing_parent(out), "cpu")

    folder = WorkFolder(out)
    with sole_writer(out):
        with open_job(paths, targets, count_options, folder, client, threads) as job:
            tallied = job.count(progress)
            _check_out(out, overwrite, inputs)  # another job may have got there first
            counted = job.write(tallied, out)
        folder.remove()
    return counted


def _check_out(out: Path, overwrite: bool, inputs: Iterable[FilePath]) -> None:
    if not out.exists():
        return
    if not out.is_file():
        raise CovmodelError(f"{out} is not a plain file. Name one, such as counts.tsv.gz.")
    if any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise CovmodelError(f"{out} is one of the inputs. Choose another name for the counts.")
    if not overwrite:
        raise CovmodelError(f"{out} exists. Choose another name, or replace it with --overwrite.")


@contextmanager
def open_job(
    paths: Sequence[Path],
    targets: FilePath | None,
    options: CountOptions,
    folder: WorkFolder,
    client: Client | None,
    threads: int,
    known_paralogs: Sequence[Group] = (),
) -> Iterator[Job]:
    """Check the inputs, and yield the job that counts them. Its tasks are stopped when the block ends.

    `known_paralogs` are those of a model, or of other counts, which are to be counted in the same way.
    """
    pool = Pool(client, threads, uses_blas=False)
    stop = threading.Event()
    try:
        with ExitStack() as stack:
            if client:
                from covmodel.blocks.cluster.watch import Watch

                shared = existing_parent(folder.path)
                watch = Watch(client, pool.tag, shared, shared, "cpu")
                stack.enter_context(watch.stage(drain_seconds=DRAIN_SECONDS))
            checked = Preflight(paths, targets, options, pool, known_paralogs)
            yield Job(checked, folder, pool, stop=None if client else stop)  # an Event cannot go to another process
    finally:
        stop.set()  # or Ctrl-C would wait for the files that are being read
        pool.cancel()
        folder.remove_if_empty()


@dataclass(frozen=True)
class Tallied:
    """A cohort whose files all have a saved tally."""

    plan: Plan
    tallies: dict[str, SavedTally]  # by sample
    n_reused: int
    notes: list[str]
    loss_notes: list[str]  # on the files that lost most of their reads


@dataclass
class _Outcomes:
    """What has become of the files so far. Each list has a line for the user about each of its files."""

    faults: list[str]
    other_assay: list[str] = field(default_factory=list)
    unenriched: list[str] = field(default_factory=list)  # which may be of another assay, or failed libraries
    n_files_counted: int = 0  # with those of an earlier run
    n_mapped_reads: int = 0  # in the files that this run read

    def add(self, file: AlignmentFile, saved: SavedTally, outcome: FileOutcome, trust_assay: bool) -> None:
        """Record one file."""
        if outcome.fault:
            self.faults.append(outcome.fault)
            return
        self.n_files_counted += 1
        self.n_mapped_reads += outcome.n_mapped
        mismatch = None if trust_assay else saved.mismatch()
        if mismatch:
            lines = self.unenriched if mismatch.could_be_failed_library else self.other_assay
            lines.append(f"{file.path}: {mismatch.message}.")

    @property
    def is_hopeless(self) -> bool:
        """Whether enough files were counted, and all of them fit another assay."""
        n_mismatches = len(self.other_assay) + len(self.unenriched)
        return n_mismatches == self.n_files_counted and n_mismatches >= MISMATCHES_TO_STOP

    @property
    def wrong_assay(self) -> list[str]:
        """The mismatches that are errors. A few unenriched files are failed libraries or blanks, which a fit flags."""
        if 2 * len(self.unenriched) > self.n_files_counted:
            return self.other_assay + self.unenriched
        return self.other_assay


class Job:
    """The counting of files that have been checked: first `count`, and then `write`."""

    def __init__(self, checked: Preflight, folder: WorkFolder, pool: Pool, stop: threading.Event | None) -> None:
        self.checked = checked
        self._folder = folder
        self._pool = pool
        self._stop = stop

    def count(self, progress: Callable[[float], None] | None) -> Tallied:
        """Count every file that can be counted, and then raise the faults of all the others."""
        started = time.perf_counter()
        checked = self.checked
        self._folder.create()
        if checked.faults:
            listed = "\n".join(shortened(checked.faults))
            logger.warning("Some files cannot be counted. The others are counted first.\n%s", listed)
        plan = self._final_plan()
        files = list(checked.files.values())
        logger.info(f"Counting {len(files):,} files on {len(plan.targets):,} targets, by {checked.recorded_recipe}.")

        tallies = self._folder.tallies(files, plan.windows, checked.recipe)
        futures = self._start_tasks(files, tallies, plan)
        outcomes = _Outcomes(faults=list(checked.faults))
        for index, file in enumerate(files):
            outcome = _wait_for(file, futures.get(index))
            outcomes.add(file, tallies[index], outcome, checked.options.trust_assay)
            if progress:
                progress((index + 1) / len(files))
            if outcomes.is_hopeless:
                break
        self._raise_any_faults(outcomes)

        n_reused = len(files) - len(futures)
        logger.info(
            f"Counted {len(futures):,} files with {outcomes.n_mapped_reads:,} mapped reads "
            f"in {time.perf_counter() - started:.1f} s. Files taken from an earlier run: {n_reused:,}."
        )
        losses = {file.path: saved.losses() for file, saved in zip(files, tallies, strict=True)}
        return Tallied(
            plan=plan,
            tallies=dict(zip(checked.files, tallies, strict=True)),
            n_reused=n_reused,
            notes=checked.notes + outcomes.unenriched,
            loss_notes=loss_notes(losses, checked.recipe.min_mapq),
        )

    def write(self, tallied: Tallied, out: Path) -> Counted:
        """Join the tallies into the matrix `out`, which appears only when it is whole."""
        started = time.perf_counter()
        with self._folder.writing(out.resolve()) as file:
            write_matrix(
                file,
                tallied.plan.targets,
                tallied.tallies,
                recipe=self.checked.heading
                | paralog_heading(self.checked.paralogs, tallied.plan.targets, tallied.tallies),
                compress=out.suffix.lower() == ".gz",
            )
        logger.info(f"Wrote the count matrix in {time.perf_counter() - started:.1f} s.")
        return Counted(
            path=out,
            samples=list(tallied.tallies),
            n_targets=len(tallied.plan.targets),
            n_reused=tallied.n_reused,
            notes=tallied.loss_notes + shortened(tallied.notes),
        )

    def _final_plan(self) -> Plan:
        """Return the plan with what a reference adds. That reads the FASTA, so it waits for all the checks."""
        reference = self.checked.reference
        if reference is None:
            return self.checked.plan
        plan = reference.with_gc(self.checked.plan)
        if self.checked.recipe.bin_size:
            return reference.without_gaps(plan)
        return plan

    def _start_tasks(self, files: list[AlignmentFile], tallies: list[SavedTally], plan: Plan) -> dict[int, Future]:
        """Start to count each file that has no tally yet, and return the futures by their files' indexes."""
        trust_assay = self.checked.options.trust_assay
        indexes = [index for index, saved in enumerate(tallies) if not saved.serves(trust_assay)]
        part_bytes = self._part_bytes(sum(files[index].stamp.size for index in indexes))
        windows = self._pool.share(plan.windows)
        homes = self._pool.homes()
        futures = {}
        for index in indexes:
            task = FileTask(
                file=files[index],
                recipe=self.checked.recipe,
                trust_assay=trust_assay,
                n_parts=math.ceil(files[index].stamp.size / part_bytes),
                saved=tallies[index],
                folder=self._folder,
                stop=self._stop,
            )
            futures[index] = start_counting(self._pool, task, windows, homes)
        return futures

    def _part_bytes(self, total_bytes: int) -> float:
        """Return the size over which a file is shared, because one thread would still read it when the others idle."""
        n_threads = len(self._pool.thread_homes())
        if n_threads == 1:
            return total_bytes
        return max(total_bytes / (PARTS_PER_THREAD * n_threads), SPAN_BYTES)

    def _raise_any_faults(self, outcomes: _Outcomes) -> None:
        lines = shortened(outcomes.faults + outcomes.wrong_assay)
        if not lines:
            return
        if outcomes.wrong_assay:
            lines.append(f"If the reads are right for --assay {self.checked.recipe.assay}, add --trust-assay.")
        if outcomes.n_files_counted:
            lines.append(
                f"Files counted so far: {outcomes.n_files_counted:,}. "
                f"A rerun takes their counts from {self._folder.path}."
            )
        raise InputError("\n".join(lines))


def _wait_for(file: AlignmentFile, future: Future | None) -> FileOutcome:
    """Return and log the outcome of a file's task. A file that an earlier run counted has no future."""
    if future is None:
        logger.debug(f"{file.path}: an earlier run counted it.")
        return FileOutcome()
    outcome = future.result()
    if outcome.fault:
        return outcome
    if outcome.was_read_again:
        logger.info(f"{file.path}: its parts left a doubt, as they do with a stale index, so it was read again whole.")
    share = "" if outcome.share_read is None else f", from the {outcome.share_read:.1%} of it that its index led to"
    logger.debug(
        f"{file.path}: {outcome.n_mapped:,} mapped reads gave {outcome.n_counted:,} counts "
        f"in {outcome.seconds:.1f} s{share}."
    )
    return outcome
