"""The evidence of a merged result. It copies no cell, but reads each from the result that its sample was called in.

Its rows are the targets of all batches. A *kit* is the set of those that some batches have, and axis k lists the kits.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.blocks.chunks import MISSING
from covmodel.core.arrays import F32, changes, stretches
from covmodel.data.allele_store import AlleleStore
from covmodel.data.evidence import ARRAY_TYPES, NO_COPY, EvidenceStore
from covmodel.data.no_calls import NoCalls
from covmodel.hmm.emissions import CellEvidence
from covmodel.io.records import read_record

KITS_NAME = "kits.npz"
ABSENT = -1  # in place of a batch's row
CHUNK_CELLS = 16_000_000  # by judgement: it bounds the memory of a reader that takes a chunk of all samples
MIN_CHUNK_ROWS = 64


@dataclass(frozen=True)
class Batch:
    """The result of one `run`, `call` or `update`, as a part of a merged one."""

    name: str
    folder: Path
    checksum: str  # the SHA-256 of its run.json
    called_at: str  # empty for a result of release 0.1.0
    n_samples: int
    kit: int
    store: EvidenceStore


@dataclass(frozen=True)
class Kits:
    """Which targets each kit has."""

    has_kt: np.ndarray
    covers_kt: np.ndarray  # it has the target, or another that holds the target's middle
    chunk_rows: int  # of the first batch's evidence


@dataclass(frozen=True)
class MergedEvidence(EvidenceStore):
    """Reads like one run's evidence, in which a sample is masked at the targets that its kit lacks.

    The folder holds the baseline, the waves and the no-calls of all samples. Leaks differ between batches, so `read`
    gives none, and genotypes are taken from each batch's own store.
    """

    batches: tuple[Batch, ...] = ()
    only_kit: int | None = None  # if given, the rows are that kit's targets alone

    @cached_property
    def kits(self) -> Kits:
        """Which of the rows each kit has."""
        whole = read_record(self.path / KITS_NAME, Kits)
        if self.only_kit is None:
            return whole
        shown_t = whole.has_kt[self.only_kit]
        return replace(whole, has_kt=whole.has_kt[:, shown_t], covers_kt=whole.covers_kt[:, shown_t])

    @cached_property
    def own_row_kt(self) -> np.ndarray:
        """Each row's place among the targets of each kit, or ABSENT."""
        has_kt = read_record(self.path / KITS_NAME, Kits).has_kt
        own_row_kt = np.where(has_kt, np.cumsum(has_kt, axis=1, dtype=np.int32) - 1, ABSENT)
        return own_row_kt if self.only_kit is None else own_row_kt[:, has_kt[self.only_kit]]

    @cached_property
    def first_columns(self) -> np.ndarray:
        """The column of each batch's first sample, and then the number of all samples."""
        return np.cumsum([0, *(batch.n_samples for batch in self.batches)])

    def batch_of(self, column: int) -> Batch:
        """Return the batch that a sample is of."""
        return self.batches[int(np.searchsorted(self.first_columns, column, side="right")) - 1]

    def by_batch(self, columns: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Yield the number of each batch that has some of the sorted columns, which of them, and its own columns."""
        number_n = np.searchsorted(self.first_columns, columns, side="right") - 1
        for low, high in zip(*stretches(changes(number_n)), strict=True):
            number = int(number_n[low])
            yield number, slice(low, high), columns[low:high] - self.first_columns[number]

    def on_kit(self, kit: int) -> Self:
        """Return the evidence of all samples at the targets of one kit."""
        return replace(self, only_kit=kit)

    @cached_property
    def _arrays(self) -> dict[str, "MergedArray"]:  # type: ignore[override]
        return {name: MergedArray(self, name) for name in ARRAY_TYPES}

    def baseline(self, name: str) -> np.ndarray:
        """Read `region_t`, `ploidy_rs` or `tail_s`."""
        values = super().baseline(name)
        return values[self._shown_rows] if name == "region_t" and self.only_kit is not None else values

    @cached_property
    def no_calls(self) -> NoCalls:
        """Where samples cannot be called, although their kit has targets there."""
        whole = EvidenceStore(self.path, self.written_at).no_calls
        return whole if self.only_kit is None else whole.among(self._shown_rows)

    @cached_property
    def _shown_rows(self) -> np.ndarray:
        return np.flatnonzero(read_record(self.path / KITS_NAME, Kits).has_kt[self.only_kit])

    def cells(self, row_n: np.ndarray, sample_n: np.ndarray) -> CellEvidence:
        """Read single cells in any order."""
        cells = CellEvidence(
            count_n=np.full(len(row_n), MISSING, np.int32),
            expected_n=np.ones(len(row_n), F32),
            dispersion_n=np.ones(len(row_n), F32),
            leak_n=np.zeros(len(row_n), F32),
        )
        order = np.argsort(sample_n, kind="stable")
        for number, part, own_columns in self.by_batch(sample_n[order]):
            batch = self.batches[number]
            own_rows = self.own_row_kt[batch.kit, row_n[order[part]]].astype(np.int64)
            is_there = own_rows != ABSENT
            found = batch.store.cells(own_rows[is_there], own_columns[is_there])
            for name, values_n in vars(found).items():
                getattr(cells, name)[order[part][is_there]] = values_n
        return cells

    @cached_property
    def alleles(self) -> AlleleStore | None:  # type: ignore[override]
        """The small variants on the targets, if any batch had them."""
        has_any = any(batch.store.alleles for batch in self.batches)
        return _MergedAlleles(path=self.path, evidence=self) if has_any else None

    def own_files(self) -> list[Path]:
        """Return the files that a copy of the folder must have."""
        files = [path for path in self.path.rglob("*") if path.is_file()]
        return [path for path in files if _OWN_FILE.fullmatch(path.relative_to(self.path).as_posix())]

    def __getstate__(self) -> dict[str, object]:
        # Tasks carry this handle, and what it has read would make it large.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


_OWN_FILE = re.compile(r"(baseline|waves|no_calls|kits|extents_\d+)\.npz|genotypes_\d+/(zarr\.json|c\.\d+\.0)")


@dataclass(frozen=True)
class MergedArray:
    """One array of all batches, side by side. It is read like a `MatrixStore`."""

    evidence: MergedEvidence
    name: str

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of targets and samples."""
        return self.evidence.kits.has_kt.shape[1], int(self.evidence.first_columns[-1])

    @property
    def chunk_rows(self) -> int:
        """The targets that are best read at a time: those of a batch's chunk, or an even part of them."""
        n_rows = self.evidence.kits.chunk_rows
        while n_rows * self.shape[1] > CHUNK_CELLS and n_rows >= 2 * MIN_CHUNK_ROWS:
            n_rows //= 2
        return n_rows

    @property
    def tile_samples(self) -> int:
        """About how many adjacent samples are decoded to read one of them."""
        return self.evidence.batches[0].store.array(self.name).tile_samples

    def read(self, rows: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the values of some sorted rows, in some sorted columns or else all."""
        evidence = self.evidence
        columns = np.arange(self.shape[1]) if columns is None else np.asarray(columns)
        values_ts = np.empty((len(rows), len(columns)), ARRAY_TYPES[self.name])
        for number, part, own_columns in evidence.by_batch(columns):
            batch = evidence.batches[number]
            own_rows = evidence.own_row_kt[batch.kit, rows]
            is_there_t = own_rows != ABSENT
            found_ts = batch.store.array(self.name).read(own_rows[is_there_t], own_columns)
            if is_there_t.all():
                values_ts[:, part] = found_ts
            else:
                values_ts[:, part] = self._where_absent(batch.kit, rows)[:, None]
                values_ts[is_there_t, part] = found_ts
        return values_ts

    def _where_absent(self, kit: int, rows: np.ndarray) -> np.ndarray:
        if self.name == "power":
            # A kit is blind where it has no target, unless one of its own speaks for those bases.
            return np.where(self.evidence.kits.covers_kt[kit, rows], NO_COPY, 0)
        return np.full(len(rows), MISSING if self.name == "counts" else 0)


@dataclass(frozen=True)
class _MergedAlleles(AlleleStore):
    """Each sample's small variants from its own batch, in the merged rows."""

    evidence: MergedEvidence

    def read(self, sample: int) -> np.ndarray:
        """Read a sample's sites. One whose batch had no variants has none."""
        if sample < 0:
            return super().read(sample)
        [(number, _, own_columns)] = self.evidence.by_batch(np.array([sample]))
        batch = self.evidence.batches[number]
        if batch.store.alleles is None:
            return super().read(-1)
        site_i = batch.store.alleles.read(int(own_columns[0]))
        own_row_t = self.evidence.own_row_kt[batch.kit]
        merged_row_t = np.full(batch.store.array("counts").shape[0], ABSENT)
        merged_row_t[own_row_t[own_row_t != ABSENT]] = np.flatnonzero(own_row_t != ABSENT)
        site_i["row"] = merged_row_t[site_i["row"]]
        return site_i[site_i["row"] != ABSENT]
