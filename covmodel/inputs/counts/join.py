"""Matrices side by side, added one at a time, in memory that does not grow with their number."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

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
from covmodel.inputs.sample_sheet import UNKNOWN
from covmodel.inputs.targets import annotation, with_column

FAN_IN = 64  # so many spools are merged into one, or each stripe of the store would need a read for each file
STRIPE_CELLS = 16 * CHUNK_CELLS


@dataclass(frozen=True)
class _Part:
    counts: Spool | ColumnSpool | MatrixStore
    rows: np.ndarray | int  # each target's row, or only the first where the others follow it
    n_samples: int

    def read(self, targets: np.ndarray) -> np.ndarray:
        return self.counts.read(targets + self.rows if isinstance(self.rows, int) else self.rows[targets])

    def discard(self) -> None:
        if not isinstance(self.counts, MatrixStore):  # a store is the user's
            self.counts.path.unlink()


class Join:
    def __init__(self, first: Matrix, folder: Path) -> None:
        self.first, self._folder, self._targets = first, folder, first.targets
        self.samples: dict[str, str] = {}  # where each was found
        self.sex: dict[str, str] = {}
        self._checksums: dict[str, str] = {}
        self._notes: dict[str, list[str]] = {}  # with the inputs that gave each
        self._counted_by: dict[str | None, str] = {}  # with the first input of each
        self._merged: list[_Part] = []
        self._recent: list[_Part] = []
        self._duplicated_2t: np.ndarray | None = None  # sum and weight
        self.add(first)

    def add(self, matrix: Matrix) -> None:
        name = matrix.source.name
        check_sample_names(matrix.samples, matrix.header or name, self.samples)
        self._check_rule(matrix)
        if matrix is not self.first:
            require_same_targets(matrix.targets, matrix.source, self._targets, self.first.source)
            self._annotate(matrix)
        declared = zip(matrix.samples, matrix.sex or (), strict=False)
        self.sex |= {sample: sex for sample, sex in declared if sex != UNKNOWN}
        self._checksums |= matrix.provenance.checksums
        for note in matrix.provenance.notes:
            self._notes.setdefault(note, []).append(next(iter(matrix.provenance.checksums), name))
        if len(self._recent) == FAN_IN:
            self._merged.append(self._merge(self._recent))
            self._recent = []
        part = _Part(matrix.counts, matrix.rows, len(matrix.samples))
        if (np.diff(matrix.rows) == 1).all():
            part = replace(part, rows=int(matrix.rows[0]))
        elif matrix is not self.first:
            part = self._merge([part])  # else there would be an index of the targets for each file
        self._recent.append(part)

    @property
    def targets(self) -> pa.Table:
        if self._duplicated_2t is None:
            return self._targets
        with np.errstate(invalid="ignore"):
            return with_column(self._targets, "duplicated", self._duplicated_2t[0] / self._duplicated_2t[1])

    @property
    def provenance(self) -> Provenance:
        notes = [
            f"{names[0]}{f' and {len(names) - 1:,} more' if len(names) > 1 else ''}: {note}"
            for note, names in self._notes.items()
        ]
        tool = next((tool for tool in self._counted_by if tool), None)
        if tool and None in self._counted_by:
            notes.append(
                f"{self._counted_by[None]} does not say how it was counted, and was joined with counts from {tool}. "
                "That is right only if it was counted by the same rule."
            )
        return Provenance(self._checksums, tuple(notes), self.first.provenance.recipe, tool)

    def blocks(self) -> Iterator[np.ndarray]:
        """All counts, some rows at a time. This can be done once, since the spools are then removed."""
        return self._gather([*self._merged, *self._recent])

    def _gather(self, parts: list[_Part]) -> Iterator[np.ndarray]:
        shape = len(self._targets), sum(part.n_samples for part in parts)
        # A lone spool is read a chunk of the store at a time, which stays in the cache and needs no copy.
        alone = len(parts) == 1 and isinstance(parts[0].counts, Spool)
        for rows in stripes(shape, CHUNK_CELLS if alone else STRIPE_CELLS):
            if len(parts) == 1:
                yield parts[0].read(rows)
            elif len(parts) == shape[1]:  # much quicker than to stack columns
                yield np.ascontiguousarray(np.stack([part.read(rows)[:, 0] for part in parts]).T)
            else:
                yield np.hstack([part.read(rows) for part in parts])
        for part in parts:
            part.discard()

    def _merge(self, parts: list[_Part]) -> _Part:
        path = self._folder / f"merged-{len(self.samples)}-{len(parts)}.spool"
        spool, done = Spool(path, sum(part.n_samples for part in parts)), 0
        for block in self._gather(parts):
            spool.write(np.arange(done, done := done + len(block)), block)
        return _Part(spool, 0, spool.n_samples)

    def _annotate(self, matrix: Matrix) -> None:
        given = matrix.targets.column_names
        for role in {"name", "gc", "mappability"}.intersection(given):
            filled = fill_in(annotation(self._targets, role), matrix.targets[role])
            self._targets = with_column(self._targets, role, filled)
        if "duplicated" in given:  # each file's is a mean over its own samples
            if self._duplicated_2t is None:
                self._duplicated_2t = _weigh_duplicated(self.first)
            self._duplicated_2t += _weigh_duplicated(matrix)

    def _check_rule(self, matrix: Matrix) -> None:
        name, first_name = matrix.source.name, self.first.source.name
        recipe, first = matrix.provenance.recipe, self.first.provenance.recipe
        fix = "Such counts differ from sample to sample as CNVs do. Count all samples in the same way."
        if (recipe is None) != (first is None):
            has, lacks = (name, first_name) if first is None else (first_name, name)
            raise InputError(f"{has} records the recipe of `covmodel count`, and {lacks} has none. {fix}")
        if recipe is not None and first is not None and recipe != first:
            keys = sorted(
                key for key in recipe | first if (key in recipe, recipe.get(key)) != (key in first, first.get(key))
            )
            shown = [f"{key} is {json.dumps(first.get(key))} and {json.dumps(recipe.get(key))}" for key in keys]
            raise InputError(f"{first_name} and {name} were counted by different recipes: {'; '.join(shown)}. {fix}")
        tool = matrix.provenance.counted_by
        for other, other_name in self._counted_by.items():
            if tool and other and tool != other:
                raise InputError(
                    f"{other_name} was counted by {other}, and {name} by {tool}, whose rule differs. {fix}"
                )
        self._counted_by.setdefault(tool, name)


def _weigh_duplicated(matrix: Matrix) -> np.ndarray:
    values_t = annotation(matrix.targets, "duplicated").to_numpy()
    return np.stack([np.nan_to_num(values_t), ~np.isnan(values_t)]) * len(matrix.samples)
