"""A cohort that has been read: its targets, its samples and a handle on its counts."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from covmodel.blocks.store import MatrixStore
from covmodel.core.display import listed, summary_table, tally
from covmodel.data.provenance import Provenance
from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    import pandas as pd

HASHED_ROWS = 100_000


class ScratchFolder:
    """A private folder that is removed with this object."""

    def __init__(self, parent: str | os.PathLike[str] | None = None) -> None:
        try:
            if parent is not None:
                os.makedirs(parent, exist_ok=True)
            self.path = Path(tempfile.mkdtemp(prefix="covmodel-", dir=parent)).absolute()
        except OSError as error:
            raise CovmodelError(
                f"{parent or 'The temporary folder'}: cannot hold scratch files ({error.strerror}). "
                "Choose a scratch folder that you can write to."
            ) from None
        weakref.finalize(self, _remove_if_owner, self.path, os.getpid())

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def _remove_if_owner(path: Path, owner_pid: int) -> None:
    # A forked child inherits the finalizer, and must not delete what its parent still reads.
    if os.getpid() == owner_pid:
        shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True)
class StoreView:
    """Some rows and columns of a store, read like a store. Its masks are compressed, since tasks carry it."""

    whole: MatrixStore
    shape: tuple[int, int]
    packed_rows: bytes = field(repr=False)
    packed_columns: bytes = field(repr=False)

    @classmethod
    def of(cls, whole: MatrixStore, kept_t: np.ndarray, kept_s: np.ndarray) -> Self:
        rows, columns = (zlib.compress(np.packbits(kept).tobytes()) for kept in (kept_t, kept_s))
        return cls(whole, (int(kept_t.sum()), int(kept_s.sum())), rows, columns)

    @property
    def path(self) -> Path:
        return self.whole.path

    def read(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and rows[0] < 0:
            raise IndexError(f"Rows must be sorted, and lie from 0 to {self.shape[0] - 1}.")
        counts_ts = self.whole.read(_unpack(self.packed_rows)[rows])
        return counts_ts if self.shape[1] == self.whole.shape[1] else counts_ts.take(_unpack(self.packed_columns), 1)


@lru_cache(maxsize=4)
def _unpack(mask: bytes) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(mask), np.uint8)))


Counts: TypeAlias = MatrixStore | StoreView


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Row i of `store` is row i of `targets`, and column j is row j of `samples`.

    targets: contig, start, end (1-based, inclusive), name ("" if none), and gc, mappability and duplicated
        (0 to 1, NaN if unknown). In genome order, whatever the order of the input.
    samples: sample, declared_sex (a karyotype such as XX, XY, XXY or X0, or "unknown").
    digest: stands for the counts in `store`, before any selection.
    """

    targets: pd.DataFrame
    samples: pd.DataFrame
    store: Counts
    digest: str
    provenance: Provenance
    folder: ScratchFolder

    @property
    def checksums(self) -> dict[str, str]:
        return self.provenance.checksums

    @property
    def notes(self) -> tuple[str, ...]:
        return self.provenance.notes

    @property
    def recipe(self) -> dict[str, Any] | None:
        return self.provenance.recipe

    @property
    def scratch(self) -> Path:
        """A private folder that lives as long as the cohort. It holds the counts, unless a saved store does."""
        return self.folder.path

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal counts, targets, samples, recipe and selection, whichever files they came from."""
        content = hashlib.sha256(json.dumps([self.digest, self.store.shape, self.recipe], sort_keys=True).encode())
        if isinstance(self.store, StoreView):
            content.update(b"".join(_unpack(mask).data for mask in (self.store.packed_rows, self.store.packed_columns)))
        for _, column in (*self.targets.items(), *self.samples.items()):
            if column.dtype.kind in "iuf":
                content.update(np.nan_to_num(column.to_numpy("<f8"), nan=-1).tobytes())
                continue
            for low in range(0, len(column), HASHED_ROWS):
                content.update("\t".join([*column.iloc[low : low + HASHED_ROWS].to_numpy(object), ""]).encode())
        return content.hexdigest()

    def save(
        self, path: str | os.PathLike[str], *, threads: int = 1, progress: Callable[[float], None] | None = None
    ) -> None:
        """Write a new store, whole or not at all. `read_cohort(path)` opens it without a copy."""
        from covmodel.data.cohort_store import save_store

        save_store(path, self.targets, self.samples, self.store.read, self.provenance, threads, progress)

    def close(self) -> None:
        """Remove the scratch folder now, with any counts in it. A saved store is never touched."""
        self.folder.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        rows = {
            "Samples": f"{len(self.samples):,}: {listed(self.samples['sample'])}",
            "Declared sex": tally(self.samples["declared_sex"]),
            "Targets": f"{len(self.targets):,}, on {listed(self.targets['contig'].unique())}",
            "GC content": f"known for {self.targets['gc'].notna().sum():,} targets",
        }
        return summary_table("Cohort", rows, self.notes)

    def __repr__(self) -> str:
        return f"Cohort({len(self.samples):,} samples x {len(self.targets):,} targets)"
