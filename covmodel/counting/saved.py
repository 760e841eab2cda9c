"""Save each file's counts as soon as they are made, so that a rerun goes on from there."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from covmodel.core.files import UNFINISHED, whole_file
from covmodel.counting.assay import Mismatch
from covmodel.counting.header import AlignmentFile
from covmodel.counting.losses import Losses
from covmodel.counting.options import Recipe
from covmodel.counting.plan import Windows
from covmodel.counting.tally import Tally
from covmodel.errors import CovmodelError
from covmodel.version import __version__

CELL = np.dtype([("count", "<i4"), ("primary", "<i4"), ("poorly_mapped", "<i4")])  # the arrays of a `Tally`
TALLY_SUFFIX = ".tally"


@dataclass(frozen=True)
class SavedTally:
    """The file for one sample's tally. It holds a `CELL` for each target, and then its other fields as JSON."""

    path: Path
    n_targets: int

    def read(self, first: int, stop: int) -> np.ndarray:
        """Return the cells of the rows from `first` up to `stop`."""
        return np.fromfile(self.path, CELL, count=stop - first, offset=first * CELL.itemsize)

    def mismatch(self) -> Mismatch | None:
        """Return the sign that the reads were of another assay, if there was any."""
        values = self._other_fields()["mismatch"]
        return Mismatch(*values) if values else None

    def losses(self) -> Losses:
        """Return what became of the reads."""
        return Losses(*self._other_fields()["losses"])

    def paralog_2n(self) -> np.ndarray:
        """Return the sums of the paralogues."""
        return np.array(self._other_fields()["paralogs"], np.int64)

    def serves(self, trust_assay: bool) -> bool:
        """Tell whether the file exists, can be read to its end, and has the check of the assay if that is needed."""
        try:
            return self._other_fields().get("is_assay_checked", False) or trust_assay
        except (OSError, ValueError):
            return False

    def _other_fields(self) -> dict[str, Any]:
        with self.path.open("rb") as file:
            file.seek(self.n_targets * CELL.itemsize)
            return json.load(file)


class WorkFolder:
    """The folder beside an output that holds the tallies until the output is whole."""

    def __init__(self, out: Path) -> None:
        self.path = Path(f"{out.resolve()}.counting")

    def create(self) -> None:
        """Make the folder, unless an earlier run has."""
        with self._explaining_errors():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds patients' counts

    def tallies(self, files: Iterable[AlignmentFile], windows: Windows, recipe: Recipe) -> list[SavedTally]:
        """Return where each file's tally belongs. Its name is a digest of all that decides it, so none is stale."""
        plan = hashlib.sha256(repr((__version__, recipe, windows.contigs, windows.paralogs)).encode())
        plan.update(np.concatenate([windows.lengths, windows.first_t, windows.last_t]).data)
        tallies = []
        for file in files:
            identity = repr((file.location, file.stamp, file.reference)).encode()
            name = hashlib.sha256(plan.digest() + identity).hexdigest()
            tallies.append(SavedTally(path=self.path / f"{name}{TALLY_SUFFIX}", n_targets=len(windows)))
        return tallies

    def save(self, tally: Tally, saved: SavedTally) -> None:
        """Write a tally to the place that `tallies` gave for it."""
        cell_t = np.empty(saved.n_targets, CELL)
        cell_t["count"] = tally.count_t
        cell_t["primary"] = tally.primary_t
        cell_t["poorly_mapped"] = tally.poorly_mapped_t
        others = {
            "mismatch": tally.mismatch,
            "is_assay_checked": tally.is_assay_checked,
            "losses": tally.losses,
            "paralogs": tally.paralog_2n.tolist(),
        }
        with self.writing(saved.path) as file:
            file.write(cell_t.tobytes())
            file.write(json.dumps(others).encode())

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Open a file that stays in this folder until it is whole and on the disk, and then becomes `path`."""
        with self._explaining_errors(), whole_file(path, staging=self.path, sync=True) as file:
            yield file

    def remove(self) -> None:
        """Delete what counting wrote, and the folder if that leaves it empty."""
        for path in [*self.path.glob(f"*{TALLY_SUFFIX}"), *self.path.glob(UNFINISHED)]:
            path.unlink(missing_ok=True)
        self.remove_if_empty()

    def remove_if_empty(self) -> None:
        """Delete the folder if it holds nothing."""
        with suppress(OSError):
            self.path.rmdir()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CovmodelError(
                f"Cannot write to {self.path}: {error.strerror}. Put the output where there is room, "
                "and where you and every worker can write."
            ) from None
