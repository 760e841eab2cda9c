"""Share the reading of a cohort's inputs out among threads or workers.

Many inputs go to tasks in groups. One of a few large inputs is cut into spans if it can be. Otherwise it goes whole to
one task: a gzip stream can only be inflated serially, and parsing it there spares its text a journey. The driver
itself reads what workers cannot see, such as a pipe.
"""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from covmodel.blocks.runner import Runner
from covmodel.core.log import get_logger
from covmodel.inputs.counts.groups import Group, read_group
from covmodel.inputs.counts.join import Join
from covmodel.inputs.counts.matrix import Matrix, NeedsOneReader, ReadJob
from covmodel.inputs.progress import Progress, Report, part_of
from covmodel.io.named_path import NamedPath
from covmodel.io.text_span import has_spans

logger = get_logger(__name__)

# All of these are by judgement, and sway only speed and memory.
MAX_FILES_AT_ONCE = 16  # in one process: each holds its targets in memory, and more would only wait for the GIL
MAX_STREAM_THREADS = 4  # on a worker: inflating is over a quarter of the work on a gzip stream
MAX_SMALL_GROUPS = 64  # up to 64 x 64 inputs, there are this many groups at most
MIN_SPANNED_BYTES = 2**23  # a smaller file is parsed before its spans could be shared out
# The first input's targets are kept for the others to reuse, if they are worth loading the compiled parser for.
MIN_REUSING_FILES = 8
MIN_REUSING_BYTES = 2**23


def read_inputs(paths: Sequence[Path], folder: Path, runner: Runner, progress: Progress, report: Report) -> Join:
    """Read the inputs into spools in a folder, and join them in the order given."""
    named = [NamedPath.of(path) for path in paths]
    is_reused = len(named) >= MIN_REUSING_FILES and sum(path.size for path in named) >= MIN_REUSING_BYTES
    reader = _GroupReader(runner, progress, may_cut=len(named) < min(runner.threads, MAX_FILES_AT_ONCE))

    first_job = ReadJob(folder=folder, progress=part_of(report, 0, len(named)), keeps_text=is_reused)
    (group,) = reader.read([named[:1]], None, first_job)
    join = Join.of(group)

    def report_later(fraction: float) -> None:
        report((1 + fraction * (len(named) - 1)) / len(named))

    later_job = ReadJob(folder=folder, progress=report_later, known=join.first.known)
    with closing(reader.read(_cut_into_groups(named[1:]), join.first, later_job)) as groups:
        for group in groups:
            join.add(group)
    return join


def _cut_into_groups(paths: list[NamedPath]) -> list[list[NamedPath]]:
    """Cut by the number of inputs alone, so that sums over groups do not depend on the number of threads.

    The counts are merged within groups and then across them, so neither their size nor their number may be very large.
    """
    size = math.ceil(min(len(paths) / MAX_SMALL_GROUPS, math.sqrt(len(paths))))
    return [paths[first : first + size] for first in range(0, len(paths), max(1, size))]


class _GroupReader:
    """Chooses where each group is read. With `may_cut`, there are too few inputs to keep all threads busy."""

    def __init__(self, runner: Runner, progress: Progress, may_cut: bool) -> None:
        self._runner = runner
        self._progress = progress
        self._may_cut = may_cut

    def read(self, groups: list[list[NamedPath]], first: Matrix | None, job: ReadJob) -> Generator[Group, None, None]:
        """Yield the groups in order."""
        if not groups:
            return
        jobs = [job.part(index, len(groups)) for index in range(len(groups))]
        if self._may_cut and all(_can_be_cut(path) for group in groups for path in group):
            for group, group_job in zip(groups, jobs, strict=True):
                yield self._read_in_spans(group, first, group_job)
        else:
            yield from self._read_whole(groups, first, jobs)

    def _read_in_spans(self, group: list[NamedPath], first: Matrix | None, job: ReadJob) -> Group:
        with suppress(NeedsOneReader):
            return read_group(group, first, replace(job, runner=self._runner))
        (whole,) = self._read_whole([group], first, [job])
        return whole

    def _read_whole(self, groups: list[list[NamedPath]], first: Matrix | None, jobs: list[ReadJob]) -> Iterator[Group]:
        if self._runner.pool is None:
            yield from self._read_on_threads(groups, first, jobs)
            return
        threads = min(MAX_STREAM_THREADS, max(1, self._runner.threads // len(groups)))
        workers_job = ReadJob(
            folder=jobs[0].folder, threads=threads, keeps_text=jobs[0].keeps_text, known=jobs[0].known
        )
        results = self._runner.map(partial(_read_if_seen, first, workers_job), groups)
        has_told = False
        with closing(results):
            for group, job, result in zip(groups, jobs, results, strict=True):
                if result is None and not has_told:
                    logger.info("The workers cannot open %s or an input beside it, so the driver reads it.", group[0])
                    has_told = True
                yield result or read_group(group, first, job)
                job.progress(1)

    def _read_on_threads(
        self, groups: list[list[NamedPath]], first: Matrix | None, jobs: list[ReadJob]
    ) -> Iterator[Group]:
        n_at_once = min(self._runner.threads, len(groups), MAX_FILES_AT_ONCE)
        threads = self._runner.threads // n_at_once

        def read(index: int) -> Group:
            return read_group(groups[index], first, replace(jobs[index], threads=threads))

        return Runner(threads=n_at_once).map(read, range(len(groups)), on_abort=self._progress.interrupt)


def _can_be_cut(path: NamedPath) -> bool:
    return path.size >= MIN_SPANNED_BYTES and path.is_seen() and os.path.isfile(path) and has_spans(path)


def _read_if_seen(first: Matrix | None, job: ReadJob, paths: list[NamedPath]) -> Group | None:
    """Read a group on a worker, or return None if that cannot see all its inputs."""
    if all(path.is_seen() for path in paths):
        return read_group(paths, first, job)
    return None
