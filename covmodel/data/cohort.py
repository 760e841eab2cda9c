"""A cohort that has been read: its targets, its samples and a handle on its counts."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from covmodel.blocks.store import MISSING
from covmodel.core.display import listed, summary_table, tally
from covmodel.data.counts_pass import Counts
from covmodel.data.provenance import Provenance
from covmodel.errors import CovmodelError
from covmodel.genome.accessions import build_of_accessions
from covmodel.genome.builds import BUILDS, build_of_lengths

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

HASHED_ROWS = 100_000  # text is hashed in pieces to save memory; their size does not sway the hash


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
        """Remove the folder and all that is in it."""
        shutil.rmtree(self.path, ignore_errors=True)


def _remove_if_owner(path: Path, owner_pid: int) -> None:
    # A forked child inherits the finalizer, and must not delete what its parent still reads.
    if os.getpid() == owner_pid:
        shutil.rmtree(path, ignore_errors=True)


@dataclass(frozen=True)
class StoreView:
    """Some rows and columns of a store, read like a store. Its masks are compressed, since tasks carry it."""

    whole: Counts
    shape: tuple[int, int]
    packed_rows: bytes = field(repr=False)
    packed_columns: bytes = field(repr=False)

    @classmethod
    def of(cls, whole: Counts, kept_t: np.ndarray, kept_s: np.ndarray) -> Self:
        """Return the view of the targets and samples that two masks keep."""
        shape = (int(kept_t.sum()), int(kept_s.sum()))
        return cls(whole=whole, shape=shape, packed_rows=_pack(kept_t), packed_columns=_pack(kept_s))

    def with_rows(self, kept_t: np.ndarray) -> Self:
        """Return the view of the same samples at other targets of the whole store."""
        return replace(self, shape=(int(kept_t.sum()), self.shape[1]), packed_rows=_pack(kept_t))

    @property
    def path(self) -> Path:
        """The folder of the whole store."""
        return self.whole.path

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some sorted rows of the view."""
        rows = np.asarray(rows, dtype=np.int64)
        if len(rows) and rows[0] < 0:
            raise IndexError(f"Rows must be sorted, and lie from 0 to {self.shape[0] - 1}.")
        counts_ts = self.whole.read(_kept_indices(self.packed_rows)[rows])
        if self.shape[1] == self.whole.shape[1]:
            return counts_ts
        return counts_ts.take(_kept_indices(self.packed_columns), axis=1)


@dataclass(frozen=True)
class PaddedStore:
    """Counts with further rows among their own, in which every cell is missing. It is read like a store."""

    own: Counts
    shape: tuple[int, int]
    packed_rows: bytes = field(repr=False)  # which rows are its own

    @classmethod
    def of(cls, own: Counts, is_own_t: np.ndarray) -> Self:
        """Return the store that has the counts where a mask holds."""
        return cls(own=own, shape=(len(is_own_t), own.shape[1]), packed_rows=_pack(is_own_t))

    @property
    def path(self) -> Path:
        """The folder of the counts."""
        return self.own.path

    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts of some sorted rows."""
        own_rows = _kept_indices(self.packed_rows)
        found_t = np.searchsorted(own_rows, rows)
        is_own_t = own_rows.take(found_t, mode="clip") == rows
        counts_ts = np.full((len(rows), self.shape[1]), MISSING, np.int32)
        counts_ts[is_own_t] = self.own.read(found_t[is_own_t])
        return counts_ts


def _pack(mask: np.ndarray) -> bytes:
    return zlib.compress(np.packbits(mask).tobytes())


@lru_cache(maxsize=6)  # the masks of two views and of a padded store, which may lie on one another
def _kept_indices(packed: bytes) -> np.ndarray:
    """Return the places where a packed mask holds."""
    bits = np.frombuffer(zlib.decompress(packed), np.uint8)
    return np.flatnonzero(np.unpackbits(bits))


@dataclass(frozen=True, eq=False)
class InputTargets:
    """All the targets that were counted, of which the user has selected some."""

    targets: pd.DataFrame
    is_selected_t: np.ndarray
    is_excluded_t: np.ndarray  # by name, and not just for lying outside the regions


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """The read counts of some samples at some targets, checked and ready to fit.

    Make one with `read_cohort`, `cohort_from_frame` or `cohort_from_array`. The counts stay on disk, in a saved store
    or in a scratch folder. That folder is removed by `close`, at the end of a `with` block, or with the cohort.

    Attributes
    ----------
    targets : pandas.DataFrame
        A row for each target, in genome order. `contig`, `start` and `end` are 1-based and inclusive. `name` is empty
        if there is none. `gc`, `mappability` and `duplicated` lie from 0 to 1, or are NaN if unknown.
    samples : pandas.DataFrame
        A row for each sample, with its name in `sample`. `declared_sex` is a karyotype such as XX, XY, XXY or X0, or
        "unknown".
    labels : pandas.DataFrame
        A column of text for each technical label, with a row for each sample. An unknown value is empty.
    store
        The counts, with a row for each target and a column for each sample. `store.read(rows)` returns those of some
        sorted rows, with -1 for a no-call.
    digest : str
        A checksum of the stored counts, before any selection.
    provenance
        Where the counts came from. `checksums`, `notes` and `recipe` give its parts.
    folder
        The owner of the scratch folder, whose path is `scratch`.
    input_targets
        If only some targets were selected, all that the input has. The others still tell each sample's depth and sex.
    parents : pandas.DataFrame or None
        Each child's father and mother, if the sample sheet gives them.
    """

    targets: pd.DataFrame
    samples: pd.DataFrame
    labels: pd.DataFrame
    store: Counts
    digest: str
    provenance: Provenance
    folder: ScratchFolder
    input_targets: InputTargets | None = None
    parents: pd.DataFrame | None = None

    @property
    def checksums(self) -> dict[str, str]:
        """The SHA-256 of each input, by its path."""
        return self.provenance.checksums

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed about the input, or left out of it."""
        return self.provenance.notes

    @property
    def recipe(self) -> dict[str, Any] | None:
        """The settings with which `covmodel count` made the counts, or None if it did not make them."""
        return self.provenance.recipe

    @cached_property
    def genome(self) -> str | None:
        """The genome build that the input states: by the header of its reads, or by accessions as contigs' names."""
        return build_of_lengths(self.contig_lengths) or build_of_accessions(self.targets["contig"].unique())

    @property
    def contig_lengths(self) -> dict[str, int]:
        """The contigs' lengths in the genome that the reads were aligned to, where known, by names without `chr`."""
        build = BUILDS.get(str((self.recipe or {}).get("genome")))
        of_build = build.length_by_name if build else {}
        return of_build | self.provenance.contig_lengths

    @property
    def scratch(self) -> Path:
        """A private folder that lives as long as the cohort. It holds the counts, unless a saved store does."""
        return self.folder.path

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the counts, targets, samples, recipe and selection. It does not depend on the files' format."""
        summary = json.dumps([self.digest, self.store.shape, self.recipe], sort_keys=True)
        content = hashlib.sha256(summary.encode())
        if isinstance(self.store, StoreView):
            content.update(_kept_indices(self.store.packed_rows).data)
            content.update(_kept_indices(self.store.packed_columns).data)
        for table in (self.targets, self.samples):
            for _, column in table.items():
                for piece in _as_bytes(column):
                    content.update(piece)
        return content.hexdigest()

    def widened(self, kept_t: np.ndarray | None = None) -> Cohort:
        """Return the same samples at some of the input's targets, or by default at all, in place of the selected."""
        if self.input_targets is None:
            if kept_t is None or kept_t.all():
                return self
            store = StoreView.of(self.store, kept_t, np.ones(len(self.samples), bool))
            return replace(self, targets=self.targets[kept_t].reset_index(drop=True), store=store)
        assert isinstance(self.store, StoreView)
        targets = self.input_targets.targets
        if kept_t is None:
            kept_t = np.ones(len(targets), bool)
        kept = targets[kept_t].reset_index(drop=True)
        return replace(self, targets=kept, store=self.store.with_rows(kept_t), input_targets=None)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        client: Client | None = None,
        threads: int = 1,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """Save the cohort as a store, which `read_cohort` opens without parsing or copying.

        The store appears whole or not at all, and holds only the selected targets and samples. It keeps no labels.

        Parameters
        ----------
        path
            A new or empty folder, such as `cohort.zarr`.
        client
            A Dask client, whose workers compress the counts. They must see those, and the folder above `path`.
        threads
            How many threads compress the counts without a client.
        progress
            A function that is given the fraction done.

        Raises
        ------
        CovmodelError
            If `path` holds anything, or cannot be created.
        """
        # Workers import this module for its views, and need neither pandas nor Arrow for those.
        from covmodel.data.cohort_store import save_store

        save_store(path, self.targets, self.samples, self.store, self.provenance, client, threads, progress)

    def close(self) -> None:
        """Remove the scratch folder, with any counts in it. A saved store is never touched."""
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


def _as_bytes(column: pd.Series) -> Iterator[bytes]:
    """Yield a column's values as bytes that are the same on every machine and for every dtype that holds them."""
    if column.dtype.kind in "iuf":
        yield np.nan_to_num(column.to_numpy("<f8"), nan=-1).tobytes()  # NaN has many patterns of bits
        return
    for first in range(0, len(column), HASHED_ROWS):
        texts = column.iloc[first : first + HASHED_ROWS].to_numpy(object)
        yield ("\t".join(texts) + "\t").encode()
