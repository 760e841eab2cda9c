"""Matrices side by side, added one at a time, in memory that does not grow with their number."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from covmodel.blocks.store import CHUNK_CELLS, MatrixStore
from covmodel.data.cohort_store import stripes
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import check_sample_names
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.spool import ColumnSpool, Spool
from covmodel.inputs.matching import fill_in, require_same_targets
from covmodel.inputs.sample_sheet import UNKNOWN_SEX
from covmodel.inputs.targets import annotation_of, with_column

# Both are by judgement, and sway only speed and memory.
FAN_IN = 64  # so many spools are merged into one, or each stripe of the store would need a read for each file
STRIPE_CELLS = 16 * CHUNK_CELLS  # a stripe is some rows of all samples

_COUNT_ALIKE = "Such counts differ from sample to sample as CNVs do. Count all samples in the same way."


class Join:
    """The inputs that have been read so far.

    Attributes
    ----------
    first
        The first input, whose targets all others must have.
    samples
        All samples in order, each with the words for where it was found.
    stored_sex
        The sex of those samples for which a store declares one.
    """

    def __init__(self, first: Matrix, folder: Path) -> None:
        self.first = first
        self.samples: dict[str, str] = {}
        self.stored_sex: dict[str, str] = {}
        self._origins = _Origins(first)
        self._targets = _Targets(first)
        self._counts = _Counts(len(first.targets), folder)
        self.add(first)

    def add(self, matrix: Matrix) -> None:
        """Add the samples of one more input, or refuse it if it does not fit the others."""
        check_sample_names(matrix.samples, matrix.header or matrix.source.name, self.samples)
        self._origins.add(matrix)
        if matrix is not self.first:
            self._targets.add(matrix)
        if matrix.sex is not None:
            for sample, sex in zip(matrix.samples, matrix.sex, strict=True):
                if sex != UNKNOWN_SEX:
                    self.stored_sex[sample] = sex
        self._counts.add(matrix)

    @property
    def targets(self) -> pa.Table:
        """The sorted targets, with the annotations of all inputs."""
        return self._targets.annotated()

    @property
    def provenance(self) -> Provenance:
        """Where all the counts came from."""
        return self._origins.provenance()

    def stripes(self) -> Iterator[np.ndarray]:
        """Yield all counts, some rows at a time. This can be done once, since the spools are then removed."""
        return self._counts.stripes()


class _Origins:
    """Gathers the inputs' checksums and notes, and refuses counts that went by different rules."""

    def __init__(self, first: Matrix) -> None:
        self._first_name = first.source.name
        self._recipe = first.provenance.recipe
        self._checksums: dict[str, str] = {}
        self._inputs_of_note: dict[str, list[str]] = {}
        self._first_input_of_tool: dict[str | None, str] = {}  # under None, the first that names no tool

    def add(self, matrix: Matrix) -> None:
        """Check how one more input was counted, and keep its checksum and notes."""
        provenance = matrix.provenance
        self._check_recipe(provenance.recipe, matrix.source.name)
        self._check_tool(provenance.counted_by, matrix.source.name)
        self._first_input_of_tool.setdefault(provenance.counted_by, matrix.source.name)
        self._checksums.update(provenance.checksums)
        for note in provenance.notes:
            self._inputs_of_note.setdefault(note, []).append(matrix.name)

    def provenance(self) -> Provenance:
        """Return the provenance of all inputs. A note that many of them share is given once."""
        notes = []
        for note, names in self._inputs_of_note.items():
            others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            notes.append(f"{names[0]}{others}: {note}")
        tool = next(filter(None, self._first_input_of_tool), None)
        if tool and None in self._first_input_of_tool:
            notes.append(
                f"{self._first_input_of_tool[None]} does not say how it was counted, and was joined with counts from "
                f"{tool}. That is right only if it was counted by the same rule."
            )
        return Provenance(checksums=self._checksums, notes=tuple(notes), recipe=self._recipe, counted_by=tool)

    def _check_recipe(self, recipe: dict[str, Any] | None, name: str) -> None:
        if recipe == self._recipe:
            return
        if self._recipe is None:
            cause = f"{name} records the recipe of `covmodel count`, and {self._first_name} has none"
        elif recipe is None:
            cause = f"{self._first_name} records the recipe of `covmodel count`, and {name} has none"
        else:
            differences = _differences(self._recipe, recipe)
            cause = f"{self._first_name} and {name} were counted by different recipes: {differences}"
        raise InputError(f"{cause}. {_COUNT_ALIKE}")

    def _check_tool(self, tool: str | None, name: str) -> None:
        for other_tool, other_name in self._first_input_of_tool.items():
            if tool and other_tool and tool != other_tool:
                raise InputError(
                    f"{other_name} was counted by {other_tool}, and {name} by {tool}, whose rule differs. "
                    f"{_COUNT_ALIKE}"
                )


def _differences(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Return words such as "padding is 250 and 0" for each setting in which two recipes differ."""
    shown = []
    for key in sorted(first | second):
        if key not in first or key not in second or first[key] != second[key]:
            shown.append(f"{key} is {json.dumps(first.get(key))} and {json.dumps(second.get(key))}")
    return "; ".join(shown)


class _Targets:
    """The first input's targets, with the annotations that later inputs add."""

    def __init__(self, first: Matrix) -> None:
        self._first = first
        self._targets = first.targets
        self._duplicated_2t: np.ndarray | None = None  # the weighted sum, and the weight

    def add(self, matrix: Matrix) -> None:
        """Check that a later input has the same targets, and take its annotations where they are still unknown."""
        require_same_targets(matrix.targets, matrix.source, self._targets, self._first.source)
        given = matrix.targets.column_names
        for role in ("name", "gc", "mappability"):
            if role in given:
                filled = fill_in(annotation_of(self._targets, role), matrix.targets[role])
                self._targets = with_column(self._targets, role, filled)
        # Each file's `duplicated` is a mean over its own samples, so the files are averaged.
        if "duplicated" in given:
            if self._duplicated_2t is None:
                self._duplicated_2t = _weigh_duplicated(self._first)
            self._duplicated_2t += _weigh_duplicated(matrix)

    def annotated(self) -> pa.Table:
        """Return the targets with all annotations."""
        if self._duplicated_2t is None:
            return self._targets
        sum_t, weight_t = self._duplicated_2t
        with np.errstate(invalid="ignore"):  # 0 / 0 is NaN, which means unknown
            return with_column(self._targets, "duplicated", sum_t / weight_t)


def _weigh_duplicated(matrix: Matrix) -> np.ndarray:
    """Return an input's terms of the sum and of the weight. Its weight is its number of samples, or 0 where unknown."""
    duplicated_t = annotation_of(matrix.targets, "duplicated").to_numpy()
    is_known_t = ~np.isnan(duplicated_t)
    return np.stack([np.nan_to_num(duplicated_t), is_known_t]) * len(matrix.samples)


@dataclass(frozen=True)
class _Part:
    """The counts of some adjacent samples."""

    counts: Spool | ColumnSpool | MatrixStore
    rows: np.ndarray | int  # each target's row, or only the first's if the others follow it
    n_samples: int

    def read(self, targets: np.ndarray) -> np.ndarray:
        """Return the counts of some targets."""
        rows = targets + self.rows if isinstance(self.rows, int) else self.rows[targets]
        return self.counts.read(rows)

    def discard(self) -> None:
        """Remove the spool. A store is the user's, and stays."""
        if not isinstance(self.counts, MatrixStore):
            self.counts.path.unlink()


class _Counts:
    """The counts of all inputs, on disk. Spools are merged as they come, so that there are never very many."""

    def __init__(self, n_targets: int, folder: Path) -> None:
        self._n_targets = n_targets
        self._folder = folder
        self._merged: list[_Part] = []
        self._recent: list[_Part] = []
        self._n_merges = 0

    def add(self, matrix: Matrix) -> None:
        """Put an input's counts to the right of those so far."""
        is_first = not self._recent
        if len(self._recent) == FAN_IN:
            self._merged.append(self._merge(self._recent))
            self._recent = []
        part = _Part(counts=matrix.counts, rows=matrix.rows, n_samples=len(matrix.samples))
        is_in_order = (np.diff(matrix.rows) == 1).all()
        if is_in_order:
            part = replace(part, rows=int(matrix.rows[0]))
        elif not is_first:
            part = self._merge([part])  # or else memory would hold an index of the targets for each file
        self._recent.append(part)

    def stripes(self) -> Iterator[np.ndarray]:
        """Yield all counts, some rows at a time, and then remove the spools."""
        return self._drain([*self._merged, *self._recent])

    def _merge(self, parts: list[_Part]) -> _Part:
        """Move the counts of some parts into one new spool, in genome order."""
        self._n_merges += 1
        n_samples = sum(part.n_samples for part in parts)
        spool = Spool(path=self._folder / f"merged-{self._n_merges}.spool", n_samples=n_samples)
        first = 0
        for counts_ts in self._drain(parts):
            stop = first + len(counts_ts)
            spool.write(np.arange(first, stop), counts_ts)
            first = stop
        return _Part(counts=spool, rows=0, n_samples=n_samples)

    def _drain(self, parts: list[_Part]) -> Iterator[np.ndarray]:
        """Yield the counts of some parts side by side, some rows at a time, and then remove their spools."""
        n_samples = sum(part.n_samples for part in parts)
        # A lone spool is read a chunk of the store at a time, which stays in the cache and needs no copy.
        is_lone_spool = len(parts) == 1 and isinstance(parts[0].counts, Spool)
        for targets in stripes((self._n_targets, n_samples), CHUNK_CELLS if is_lone_spool else STRIPE_CELLS):
            yield _side_by_side([part.read(targets) for part in parts])
        for part in parts:
            part.discard()


def _side_by_side(pieces: list[np.ndarray]) -> np.ndarray:
    if len(pieces) == 1:
        return pieces[0]
    if all(piece.shape[1] == 1 for piece in pieces):
        # To stack rows and transpose them is much quicker than to stack single columns.
        counts_st = np.stack([piece[:, 0] for piece in pieces])
        return np.ascontiguousarray(counts_st.T)
    return np.hstack(pieces)
