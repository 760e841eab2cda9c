"""A cohort that has been read: its targets, its samples and a handle on its counts."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from covmodel.blocks.store import MatrixStore
from covmodel.errors import CovmodelError

if TYPE_CHECKING:
    import pandas as pd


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


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Row i of `store` is row i of `targets`, and column j is row j of `samples`.

    targets: contig, start, end (1-based, inclusive), name ("" if none), and gc, mappability and duplicated
        (0 to 1, NaN if unknown). In genome order, whatever the order of the input.
    samples: sample, declared_sex (a karyotype such as XX, XY, XXY or X0, or "unknown").
    checksums: the SHA-256 of each input file, by path.
    notes: what the user should know about how the input was read.
    """

    targets: pd.DataFrame
    samples: pd.DataFrame
    store: MatrixStore
    folder: ScratchFolder
    checksums: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def scratch(self) -> Path:
        """The private folder that holds the store. It lives as long as the cohort."""
        return self.folder.path

    def close(self) -> None:
        """Remove the scratch folder now. The counts cannot be read afterwards."""
        self.folder.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Cohort({len(self.samples):,} samples x {len(self.targets):,} targets)"
