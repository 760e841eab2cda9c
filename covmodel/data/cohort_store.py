"""The format of a store: a cohort saved as a Zarr group, which later runs open without a copy.

zarr.json          the format's version, the provenance, and the seal that shows that the rest is whole
counts/            a MatrixStore
targets.parquet    Cohort.targets
samples.parquet    Cohort.samples
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from covmodel.blocks.runner import open_runner
from covmodel.blocks.store import MatrixStore
from covmodel.core.threads import map_stream
from covmodel.data.counts_pass import Counts, Digest, pass_over
from covmodel.data.paralog_reads import ParalogReads
from covmodel.data.provenance import Provenance
from covmodel.errors import CovmodelError, InputError
from covmodel.io.atomic import check_destination, whole_folder
from covmodel.io.text import FilePath
from covmodel.version import __version__

if TYPE_CHECKING:
    from distributed import Client

FORMAT = 1  # raise it when a release could misread what the next one writes
TARGETS_FILE = "targets.parquet"
SAMPLES_FILE = "samples.parquet"
COPIED_CHUNKS = 4  # at a time. By judgement: few reads of what is copied, and little to hold.


@dataclass(frozen=True)
class SavedCohort:
    """What a store holds. The counts stay on disk."""

    targets: pa.Table
    samples: pa.Table
    counts: MatrixStore
    digest: str  # of the counts alone
    seal: str  # of the whole store
    provenance: Provenance


def check_store_destination(out: FilePath) -> None:
    """Raise unless a new store can be written at `out`."""
    if os.path.isdir(out) and os.listdir(out):
        raise CovmodelError(
            f"{out} is not empty, and a store never replaces anything. Remove it, or choose a new name."
        )
    check_destination(Path(out))


def write_store(
    folder: Path,
    targets: pd.DataFrame,
    samples: pd.DataFrame,
    pieces: Iterable[np.ndarray],
    provenance: Provenance,
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Fill an empty folder with a store, whose counts come in consecutive pieces of any number of rows."""
    store = MatrixStore.create(folder / "counts", (len(targets), len(samples)))

    def chunks() -> Iterator[tuple[int, np.ndarray]]:
        for index, chunk_ts in enumerate(_recut(pieces, store.chunk_rows)):
            first_row = index * store.chunk_rows
            if progress:
                progress((first_row + len(chunk_ts)) / len(targets))
            yield first_row, chunk_ts

    def write(chunk: tuple[int, np.ndarray]) -> Digest:
        first_row, chunk_ts = chunk
        store.write(first_row, chunk_ts)
        return Digest.of(chunk_ts)

    digest = sum(map_stream(write, chunks(), threads), Digest())
    _finish_store(folder, store, str(digest), targets, samples, provenance)


def save_store(
    out: FilePath,
    targets: pd.DataFrame,
    samples: pd.DataFrame,
    counts: Counts,
    provenance: Provenance,
    client: "Client | None",
    threads: int,
    progress: Callable[[float], None] | None,
) -> None:
    """Write a new store at `out`, whole or not at all. The workers of `client` or else threads copy the counts."""
    check_store_destination(out)
    with whole_folder(Path(out)) as folder, open_runner(client, threads, reads=counts.path, writes=folder) as runner:
        store = MatrixStore.create(folder / "counts", counts.shape)
        digest, _ = pass_over(counts, COPIED_CHUNKS * store.chunk_rows, runner, store.write, progress)
        _finish_store(folder, store, digest, targets, samples, provenance)


def _finish_store(
    folder: Path, counts: MatrixStore, digest: str, targets: pd.DataFrame, samples: pd.DataFrame, provenance: Provenance
) -> None:
    """Add all but the counts to a store. Its zarr.json comes last, so nothing half-written can be opened."""
    _write_table(targets, folder / TARGETS_FILE)
    _write_table(samples, folder / SAMPLES_FILE)
    recorded = vars(provenance) | {"paralogs": [record.to_json() for record in provenance.paralogs]}
    about = {"format": FORMAT, "written_by": __version__, "counts": digest, "provenance": recorded}
    about["seal"] = _seal(folder, counts, about)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"covmodel": about}}
    (folder / "zarr.json").write_text(json.dumps(group, indent=1))


def open_store(path: FilePath) -> SavedCohort:
    """Return what a store holds, once its seal has shown that it is whole."""
    folder = Path(path)
    fix = "Copy it again, or make it anew with `covmodel store`."
    try:
        about = _read_about(path)
        counts = MatrixStore.open(folder / "counts")
        seal = about.pop("seal")
        if seal != _seal(folder, counts, about):
            raise InputError(f"{path}: the store is damaged or incomplete (its files are not as written). {fix}")
    except CovmodelError:
        raise
    except OSError as error:
        raise InputError(f"{path}: the store is incomplete ({error.filename}: {error.strerror}). {fix}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: the store is damaged (a zarr.json cannot be understood). {fix}") from None
    saved = about["provenance"]
    return SavedCohort(
        targets=pq.ParquetFile(folder / TARGETS_FILE).read(use_threads=False),
        samples=pq.ParquetFile(folder / SAMPLES_FILE).read(use_threads=False),
        counts=counts,
        digest=about["counts"],
        seal=seal,
        provenance=Provenance(
            checksums=saved["checksums"],
            notes=tuple(saved["notes"]),
            recipe=saved["recipe"],
            counted_by=saved["counted_by"],
            # Stores of 0.1.0 have neither of these.
            contig_lengths=saved.get("contig_lengths", {}),
            paralogs=tuple(map(ParalogReads.of_json, saved.get("paralogs", []))),
        ),
    )


def _read_about(path: FilePath) -> dict[str, Any]:
    """Return covmodel's attributes of the Zarr group, if they are of a format that this release can read."""
    group = json.loads((Path(path) / "zarr.json").read_bytes())
    attributes = group.get("attributes", {})
    if "covmodel" not in attributes:
        raise InputError(f"{path}: this Zarr folder is not a covmodel store. Give one that `covmodel store` wrote.")
    about = attributes["covmodel"]
    if about["format"] > FORMAT:
        raise InputError(
            f"{path}: the store has format {about['format']}, from covmodel {about.get('written_by')}. "
            f"This is covmodel {__version__}, which reads up to format {FORMAT}. Upgrade covmodel."
        )
    return about


def _write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write Parquet without the metadata of pandas."""
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()
    pq.write_table(table, path, compression="zstd", use_dictionary=False)


def _seal(folder: Path, counts: MatrixStore, about: dict[str, Any]) -> str:
    """Return a hash of everything but the chunks, and of their sizes. A chunk's content is checked when it is read."""
    chunks = [entry for entry in os.scandir(counts.path) if entry.name.startswith("c.")]
    sizes = sorted((chunk.name, chunk.stat().st_size) for chunk in chunks)
    layout = json.loads((counts.path / "zarr.json").read_bytes())
    seal = hashlib.sha256(json.dumps([about, layout, sizes]).encode())
    seal.update((folder / TARGETS_FILE).read_bytes())
    seal.update((folder / SAMPLES_FILE).read_bytes())
    return seal.hexdigest()


def _recut(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yield the same rows, `size` at a time."""
    held: list[np.ndarray] = []
    room = size
    for piece in pieces:
        while len(piece) >= room:
            yield np.concatenate([*held, piece[:room]]) if held else piece[:room]
            piece = piece[room:]
            held = []
            room = size
        if len(piece):
            held.append(piece.copy())  # a view would keep the whole piece alive
            room -= len(piece)
    if held:
        yield np.concatenate(held)
