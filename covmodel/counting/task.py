"""The tasks that count a file, on one worker or on several, and save its tally.

They first try a quick route. If anything goes wrong on it, the file is read again from end to end, and only that
read finds a fault. So a bad index or a misplaced cut can cost time, but cannot change the outcome.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from covmodel.blocks.pool import Future, Pool
from covmodel.counting.bgzf import DamagedFileError
from covmodel.counting.header import AlignmentFile, file_stamp
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.route import Route, plain_route, quick_route
from covmodel.counting.saved import SavedTally, WorkFolder
from covmodel.counting.sums import Sums, sum_reads
from covmodel.counting.tally import Tally, all_stretches, join_sums
from covmodel.errors import InputError

_FAULTS = (InputError, DamagedFileError, OSError)


@dataclass(frozen=True)
class FileTask:
    """All that the counting of one file needs, but for the windows, which all files share."""

    file: AlignmentFile
    recipe: Recipe
    trust_assay: bool
    n_parts: int  # that workers read side by side
    saved: SavedTally
    folder: WorkFolder
    stop: threading.Event | None


@dataclass(frozen=True)
class FileOutcome:
    """What is wrong with a file, or else the figures of its counting for the log."""

    fault: str | None = None
    n_mapped: int = 0  # of the reads that were read
    n_counted: int = 0
    seconds: float = 0.0  # of all its parts together
    share_read: float | None = None  # if it was read by its index
    was_read_again: bool = False


@dataclass(frozen=True)
class _Part:
    """What came of some spans of a quick route."""

    sums: list[Sums]  # empty if the part has no spans, or if they could not be read
    seconds: float


def start_counting(pool: Pool, task: FileTask, windows: Windows | Future, homes: Iterator[str | None]) -> Future:
    """Return the future of a file's outcome. A fault of the file is part of that, so that it stops no other.

    The parts of a shared file go to the next of `homes`.
    """
    if task.n_parts == 1:
        return pool.submit(_count_alone, task, windows)
    route = pool.submit(_plan, task, windows)
    parts = [pool.submit_at(next(homes), _read_part, task, windows, route, number) for number in range(task.n_parts)]
    return pool.submit(_finish, task, windows, route, *parts)


def _count_alone(task: FileTask, windows: Windows) -> FileOutcome:
    route = _plan(task, windows)
    return _finish(task, windows, route, _read_part(task, windows, route, 0))


def _plan(task: FileTask, windows: Windows) -> Route | None:
    # A read may begin any distance before its amplicon, so nothing but the index could vouch for a jump.
    may_jump = task.recipe.assay != "amplicon"
    try:
        return quick_route(task.file, windows, may_jump, is_shared=task.n_parts > 1)
    except _FAULTS:
        return None


def _read_part(task: FileTask, windows: Windows, route: Route | None, number: int) -> _Part:
    started = time.perf_counter()
    sums = []
    if route and (spans := route.part(number, task.n_parts)):
        with suppress(*_FAULTS):
            sums.append(sum_reads(task.file, spans, route, windows, task.recipe, task.stop))
    return _Part(sums=sums, seconds=time.perf_counter() - started)


def _finish(task: FileTask, windows: Windows, route: Route | None, *parts: _Part) -> FileOutcome:
    """Save the tally of the parts, or else that of a plain read."""
    started = time.perf_counter()
    file = task.file
    sums = [one for part in parts for one in part.sums]
    quick_tally = _proved_tally(task, windows, route, sums) if route else None
    try:
        tally = quick_tally or _plain_tally(task, windows)
        if file_stamp(file.location) != file.stamp:
            raise InputError(f"{file.path}: it changed while it was counted. Wait until it is written.")
    except InputError as error:
        return FileOutcome(fault=str(error))
    except OSError as error:
        return FileOutcome(
            fault=f"{file.path}: {error.strerror}. Check that every worker can read it, at {file.location}."
        )
    task.folder.save(tally, task.saved)

    share_read = None
    if quick_tally and route and route.jumps:
        share_read = sum(stretch.n_bytes for stretch in all_stretches(sums)) / file.stamp.size
    return FileOutcome(
        n_mapped=tally.losses.n_mapped,
        n_counted=int(tally.count_t.clip(0).sum()),
        seconds=sum(part.seconds for part in parts) + time.perf_counter() - started,
        share_read=share_read,
        was_read_again=quick_tally is None,
    )


def _proved_tally(task: FileTask, windows: Windows, route: Route, sums: list[Sums]) -> Tally | None:
    """Return the tally of a quick route, or None if a plain read might end otherwise."""
    if not route.is_proved_by(all_stretches(sums)):
        return None
    try:
        tally = join_sums(task.file, route, sums, windows, task.recipe.assay)
    except InputError:
        return None
    return tally if tally.is_assay_checked or task.trust_assay else None


def _plain_tally(task: FileTask, windows: Windows) -> Tally:
    route = plain_route(task.file, windows)
    sums = sum_reads(task.file, route.spans, route, windows, task.recipe, task.stop)
    return join_sums(task.file, route, [sums], windows, task.recipe.assay)
