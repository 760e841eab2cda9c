"""Count a cohort's files: check them, count those that have no saved tally, and write the matrix."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covmodel.blocks.cluster.watch import Watch
from covmodel.blocks.cluster.workers import check_workers
from covmodel.blocks.pool import Pool
from covmodel.counting.matrix import write_matrix
from covmodel.counting.options import CountOptions
from covmodel.counting.preflight import Preflight, shortened
from covmodel.counting.saved import SavedTally, WorkFolder, count_and_save
from covmodel.errors import CovmodelError, InputError
from covmodel.io.atomic import existing_parent
from covmodel.io.paths import expand_inputs
from covmodel.io.text import FilePath

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 8  # if the first so many files all fit another assay, the others would too


@dataclass(frozen=True)
class Counted:
    """What `count_reads` wrote."""

    path: Path
    samples: list[str]
    n_targets: int
    n_reused: int  # files that an earlier, unfinished run had counted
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
    """Count BAM and CRAM files into the matrix `out`, on the workers of `client` or on `threads` threads.

    `options` are those of `covmodel count`: assay, padding, bin_size, min_mapq, reference, name_by_file and
    trust_assay. Bad input raises InputError, and a rerun then goes on from the files that were counted.
    """
    chosen, out = CountOptions(**options), Path(out)
    paths = [Path(path) for path in expand_inputs([files] if isinstance(files, str | os.PathLike) else files)]
    inputs = [path for path in (*paths, targets, chosen.reference) if path]
    _check_out(out, overwrite, inputs)
    check_workers(client, existing_parent(out), "cpu")
    with open_job(paths, targets, chosen, WorkFolder(out), client, threads) as job:
        job.count(progress)
        _check_out(out, overwrite, inputs)  # another job may have got there first
        counted = job.write(out)
    job.folder.remove()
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
) -> Iterator[Job]:
    pool, stop = Pool(client, threads), threading.Event()
    shared = existing_parent(folder.path)
    try:
        with Watch(client, pool.tag, shared, shared, "cpu").stage(drain_seconds=1) if client else nullcontext():
            yield Job(Preflight(paths, targets, options, pool), folder, pool, None if client else stop)
    finally:
        stop.set()  # or Ctrl-C would wait for the files that are being read
        pool.cancel()
        folder.remove_if_empty()


class Job:
    def __init__(self, checked: Preflight, folder: WorkFolder, pool: Pool, stop: threading.Event | None) -> None:
        self.checked, self.folder, self._pool, self._stop = checked, folder, pool, stop
        self._tallies: list[SavedTally] = []
        self._n_reused = 0

    def count(self, progress: Callable[[float], None] | None) -> None:
        """Counts every file that can be counted, and then raises the faults of all the others."""
        checked, files = self.checked, list(self.checked.files.values())
        self.folder.create()
        if checked.faults:
            logging.getLogger("covmodel").warning(
                "Some files cannot be counted. The others are counted first.\n%s", "\n".join(shortened(checked.faults))
            )
        checked.add_reference()
        self._tallies = self.folder.tallies(files, checked.windows, checked.recipe)
        task = self.folder, self._pool.share(checked.windows), checked.recipe, self._stop
        futures = [
            None if saved.is_whole() else self._pool.submit(count_and_save, file, saved, *task)
            for file, saved in zip(files, self._tallies, strict=True)
        ]
        self._n_reused = futures.count(None)

        faults, n_counted = list(checked.faults), 0
        other_assay: list[str] = []
        unenriched: list[str] = []
        for index, (file, saved, future) in enumerate(zip(files, self._tallies, futures, strict=True)):
            if future is not None and (fault := future.result()):
                faults.append(fault)
            else:
                n_counted += 1
                if not checked.options.trust_assay and (mismatch := saved.mismatch()):
                    found = unenriched if mismatch.could_be_failed_library else other_assay
                    found.append(f"{file.path}: {mismatch.message}.")
            if progress:
                progress((index + 1) / len(files))
            if len(other_assay) + len(unenriched) == n_counted >= PATIENCE:
                break
        # A few files without enrichment are failed libraries or blanks, which the fit flags.
        (other_assay if 2 * len(unenriched) > n_counted else checked.notes).extend(unenriched)
        if lines := shortened(faults + other_assay):
            if other_assay:
                lines.append(f"If the reads are right for --assay {checked.recipe.assay}, add --trust-assay.")
            if n_counted:
                lines.append(
                    f"Files counted so far: {n_counted:,}. A rerun takes their counts from {self.folder.path}."
                )
            raise InputError("\n".join(lines))

    def write(self, out: Path) -> Counted:
        checked, tallies = self.checked, dict(zip(self.checked.files, self._tallies, strict=True))
        with self.folder.whole_file(out.resolve()) as stream:
            write_matrix(stream, out.suffix.lower() == ".gz", checked.recorded_recipe, checked.targets, tallies)
        return Counted(out, list(tallies), len(checked.targets), self._n_reused, shortened(checked.notes))
