"""A cohort saved as a Zarr group, which later runs open without a copy.

zarr.json   the format's version, the recipe, the inputs' checksums, and what shows that the rest is whole
counts/     a MatrixStore
targets.parquet, samples.parquet
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from covmodel.blocks.store import CHUNK_CELLS, MatrixStore
from covmodel.core.threads import map_stream
from covmodel.data.cohort import Cohort, Provenance
from covmodel.errors import CovmodelError, InputError
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.targets import Source, with_column
from covmodel.io.atomic import check_destination, whole_folder
from covmodel.io.text import FilePath
from covmodel.version import __version__

FORMAT = 1  # raise it when a release could misread what the next one writes
TABLES = ("targets", "samples")


def check_store_destination(out: FilePath) -> None:
    if os.path.isdir(out) and os.listdir(out):
        raise CovmodelError(
            f"{out} is not empty, and a store never replaces anything. Remove it, or choose a new name."
        )
    check_destination(Path(out))


def stripes(shape: tuple[int, int], cells: int = CHUNK_CELLS) -> Iterator[np.ndarray]:
    """All rows, about `cells` at a time."""
    step = max(1, cells // shape[1])
    return (np.arange(low, min(low + step, shape[0])) for low in range(0, shape[0], step))


def write_counts(
    path: Path,
    shape: tuple[int, int],
    blocks: Iterable[np.ndarray],
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> tuple[MatrixStore, str]:
    """A new array from consecutive blocks of any number of rows, and a digest that depends on the counts alone."""
    store, crc, adler = MatrixStore.create(path, shape), 0, 1

    def chunks() -> Iterator[tuple[int, np.ndarray]]:
        nonlocal crc, adler
        for index, chunk in enumerate(_recut(blocks, store.chunk_rows)):
            chunk_ts = np.ascontiguousarray(chunk, dtype="<i4")
            crc, adler = isal_zlib.crc32(chunk_ts.data, crc), isal_zlib.adler32(chunk_ts.data, adler)
            if progress:
                progress((index * store.chunk_rows + len(chunk_ts)) / shape[0])
            yield index * store.chunk_rows, chunk_ts

    map_stream(lambda chunk: store.write(*chunk), chunks(), threads)
    return store, f"{crc:08x}{adler:08x}"


def write_store(
    folder: Path,
    targets: pd.DataFrame,
    samples: pd.DataFrame,
    blocks: Iterable[np.ndarray],
    provenance: Provenance,
    threads: int = 1,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Fill an empty folder. Its zarr.json comes last, so nothing half-written can be opened."""
    store, digest = write_counts(folder / "counts", (len(targets), len(samples)), blocks, threads, progress)
    for name, table in zip(TABLES, (targets, samples), strict=True):
        arrow = pa.Table.from_pandas(table, preserve_index=False, nthreads=1).replace_schema_metadata()
        pq.write_table(arrow, folder / f"{name}.parquet", compression="zstd", use_dictionary=False)
    about = {"format": FORMAT, "written_by": __version__, "counts": digest, "provenance": asdict(provenance)}
    about["seal"] = _seal(folder, store, about)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"covmodel": about}}
    (folder / "zarr.json").write_text(json.dumps(group, indent=1))


def save_cohort(cohort: Cohort, out: FilePath, threads: int, progress: Callable[[float], None] | None) -> None:
    check_store_destination(out)
    with whole_folder(Path(out)) as folder:
        blocks = map(cohort.store.read, stripes(cohort.store.shape, 8 * CHUNK_CELLS))
        write_store(folder, cohort.targets, cohort.samples, blocks, cohort.provenance, threads, progress)


def open_store(path: FilePath) -> Matrix:
    """The store itself becomes the one input, and its seal the checksum."""
    folder, fix = Path(path), "Copy it again, or make it anew with `covmodel store`."
    try:
        attributes = json.loads((folder / "zarr.json").read_bytes()).get("attributes", {})
        if "covmodel" not in attributes:
            raise InputError(f"{path}: this Zarr folder is not a covmodel store. Give one that `covmodel store` wrote.")
        about = attributes["covmodel"]
        if about["format"] > FORMAT:
            raise InputError(
                f"{path}: the store has format {about['format']}, from covmodel {about.get('written_by')}. "
                f"This is covmodel {__version__}, which reads up to format {FORMAT}. Upgrade covmodel."
            )
        store, seal = MatrixStore.open(folder / "counts"), about.pop("seal")
        if seal != _seal(folder, store, about):
            raise InputError(f"{path}: the store is damaged or incomplete (its files are not as written). {fix}")
    except CovmodelError:
        raise
    except OSError as error:
        raise InputError(f"{path}: the store is incomplete ({error.filename}: {error.strerror}). {fix}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: the store is damaged (a zarr.json cannot be understood). {fix}") from None
    targets, samples = (pq.ParquetFile(folder / f"{name}.parquet").read(use_threads=False) for name in TABLES)
    rows, saved, source = np.arange(len(targets)), about["provenance"], Source(os.fspath(path), "target")
    targets = with_column(targets, "line", rows + 1).combine_chunks()
    targets = with_column(targets, "contig", targets["contig"].cast(pa.string()).dictionary_encode())
    targets = with_column(targets, "name", targets["name"].cast(pa.string()))
    provenance = Provenance({source.name: seal}, tuple(saved["notes"]), saved["recipe"], saved["counted_by"])
    names, sex = samples["sample"].to_pylist(), samples["declared_sex"].to_pylist()
    return Matrix(source, targets, names, store, rows, provenance, digest=about["counts"], sex=sex)


def _seal(folder: Path, store: MatrixStore, about: dict[str, Any]) -> str:
    """A hash of everything but the chunks, and of their sizes. Each chunk's content is checked when it is read."""
    sizes = sorted((entry.name, entry.stat().st_size) for entry in os.scandir(store.path) if entry.name[:2] == "c.")
    layout = json.loads((store.path / "zarr.json").read_bytes())
    seal = hashlib.sha256(json.dumps([about, layout, sizes]).encode())
    for name in TABLES:
        seal.update((folder / f"{name}.parquet").read_bytes())
    return seal.hexdigest()


def _recut(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows, `size` at a time."""
    held: list[np.ndarray] = []
    room = size
    for block in blocks:
        while len(block) >= room:
            yield np.concatenate([*held, block[:room]]) if held else block[:room]
            block, held, room = block[room:], [], size
        if len(block):
            held.append(block.copy())  # a view would keep the whole block alive
            room -= len(block)
    if held:
        yield np.concatenate(held)
