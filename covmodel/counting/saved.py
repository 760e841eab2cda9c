"""Each file's counts are saved as soon as they are made, so that a rerun goes on from there."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from uuid import uuid4

import numpy as np

from covmodel.counting.assay import Mismatch
from covmodel.counting.header import AlignmentFile, file_stamp
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.tally import tally_reads
from covmodel.errors import CovmodelError, InputError
from covmodel.version import __version__

CELL = np.dtype([("count", "<i4"), ("all", "<i4"), ("poorly_mapped", "<i4")])


@dataclass(frozen=True)
class SavedTally:
    """A CELL for each target, then any mismatch with the assay as JSON."""

    path: Path
    n_targets: int

    def read(self, low: int, high: int) -> np.ndarray:
        return np.fromfile(self.path, CELL, high - low, offset=low * CELL.itemsize)

    def mismatch(self) -> Mismatch | None:
        with self.path.open("rb") as file:
            file.seek(self.n_targets * CELL.itemsize)
            fields = json.load(file)
        return fields and Mismatch(*fields)

    def is_whole(self) -> bool:
        try:
            self.mismatch()
        except (OSError, ValueError):
            return False
        return True


class WorkFolder:
    """Lies beside the output. A tally's name is a digest of all that decides it, so that none is ever stale."""

    def __init__(self, out: Path) -> None:
        self.path = Path(f"{out.resolve()}.counting")

    def tallies(self, files: list[AlignmentFile], windows: Windows, recipe: Recipe) -> list[SavedTally]:
        plan = hashlib.sha256(repr((__version__, recipe, windows.contigs)).encode())
        plan.update(np.concatenate([windows.lengths, windows.first_t, windows.last_t]).data)
        names = (hashlib.sha256(plan.digest() + repr((file.location, file.stamp)).encode()) for file in files)
        return [SavedTally(self.path / f"{name.hexdigest()}.tally", len(windows.first_t)) for name in names]

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None

    def remove(self) -> None:
        """Only what counting wrote."""
        for path in (*self.path.glob("*.tally"), *self.path.glob("*.unfinished")):
            path.unlink(missing_ok=True)
        self.remove_if_empty()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    @contextmanager
    def whole_file(self, path: Path) -> Iterator[IO[bytes]]:
        unfinished = self.path / f"{uuid4().hex}.unfinished"
        try:
            with unfinished.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        except OSError as error:
            raise self._unwritable(error) from None
        finally:
            unfinished.unlink(missing_ok=True)

    def _unwritable(self, error: OSError) -> CovmodelError:
        return CovmodelError(
            f"Cannot write to {self.path}: {error.strerror}. Put the output where there is room, "
            "and where you and every worker can write."
        )


def count_and_save(
    file: AlignmentFile,
    saved: SavedTally,
    folder: WorkFolder,
    windows: Windows,
    recipe: Recipe,
    stop: threading.Event | None,
) -> str | None:
    """A worker's task. Gives what is wrong with the file, if anything."""
    try:
        tally = tally_reads(file, windows, recipe, stop)
        if file_stamp(file.location) != file.stamp:
            return f"{file.path}: it changed while it was counted. Wait until it is written."
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{file.path}: {error.strerror}. Check that every worker can read it, at {file.location}."
    with folder.whole_file(saved.path) as stream:
        stream.write(np.rec.fromarrays([tally.count_t, tally.all_t, tally.poorly_mapped_t], dtype=CELL).tobytes())
        stream.write(json.dumps(tally.mismatch).encode())
    return None
