"""The task that a worker runs for each file: count its reads, and save the tally."""

import threading
import time
from dataclasses import dataclass

from covmodel.counting.header import AlignmentFile, file_stamp
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.saved import SavedTally, WorkFolder
from covmodel.counting.tally import tally_reads
from covmodel.errors import InputError


@dataclass(frozen=True)
class FileOutcome:
    """What is wrong with a file, or else the figures of its counting for the log."""

    fault: str | None = None
    n_mapped: int = 0
    n_counted: int = 0
    seconds: float = 0.0


def count_and_save(
    file: AlignmentFile,
    saved: SavedTally,
    folder: WorkFolder,
    windows: Windows,
    recipe: Recipe,
    stop: threading.Event | None,
) -> FileOutcome:
    """Count a file into `saved`. A fault of the file is returned and not raised, so that it stops no other."""
    started = time.perf_counter()
    try:
        tally = tally_reads(file, windows, recipe, stop)
        if file_stamp(file.location) != file.stamp:
            raise InputError(f"{file.path}: it changed while it was counted. Wait until it is written.")
    except InputError as error:
        return FileOutcome(fault=str(error))
    except OSError as error:
        return FileOutcome(
            fault=f"{file.path}: {error.strerror}. Check that every worker can read it, at {file.location}."
        )
    folder.save(tally, saved)
    return FileOutcome(
        n_mapped=tally.losses.n_mapped,
        n_counted=int(tally.count_t.clip(0).sum()),
        seconds=time.perf_counter() - started,
    )
