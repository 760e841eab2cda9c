"""Write a simulated cohort as the files, or the store, that `covmodel run` reads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from covmodel.core.threads import map_ahead
from covmodel.data.cohort_store import write_store
from covmodel.data.provenance import Provenance
from covmodel.inputs.counts.recipe import recipe_line
from covmodel.simulate.simulation import TARGET_COLUMNS, Simulation

SIMULATION_FILES = ("counts.tsv.gz", "targets.tsv", "samples.tsv", "truth.tsv")
MAX_STORE_THREADS = 4  # by judgement: these run beside the threads that draw the counts

Progress = Callable[[float], None] | None


def write_simulation(simulation: Simulation, folder: Path, progress: Progress = None, threads: int = 1) -> None:
    """Write `SIMULATION_FILES` into a folder, holding only a few chunks of counts at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_table(simulation.targets, folder / "targets.tsv")
    _write_table(simulation.samples, folder / "samples.tsv")
    _write_table(simulation.truth, folder / "truth.tsv")

    # With no time stamp, a seed always gives the same checksum.
    with igzip.IGzipFile(folder / "counts.tsv.gz", "wb", mtime=0) as file:
        if simulation.recipe:
            file.write(recipe_line(simulation.recipe))
        header = "\t".join([*TARGET_COLUMNS, *simulation.samples["sample"]])
        file.write(f"{header}\n".encode())
        texts = map_ahead(partial(_chunk_text, simulation), simulation.chunks(), threads)
        for chunk, text in zip(simulation.chunks(), texts, strict=True):
            file.write(text)
            if progress:
                progress(chunk.stop / len(simulation.targets))


def write_simulated_store(simulation: Simulation, folder: Path, progress: Progress = None, threads: int = 1) -> None:
    """Write cohort.zarr and truth.tsv into a folder. The store holds what the other `SIMULATION_FILES` would."""
    store = folder / "cohort.zarr"
    store.mkdir(parents=True)
    _write_table(simulation.truth, folder / "truth.tsv")
    targets = simulation.targets.assign(mappability=np.nan, duplicated=np.nan)
    samples = simulation.samples.rename(columns={"sex": "declared_sex"})
    counts = map_ahead(simulation.draw, simulation.chunks(), threads)
    provenance = Provenance(recipe=simulation.recipe)
    write_store(store, targets, samples, counts, provenance, min(threads, MAX_STORE_THREADS), progress)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, sep="\t", index=False)


def _chunk_text(simulation: Simulation, chunk: range) -> bytes:
    """Draw a chunk's counts, and return its lines of the matrix."""
    targets = simulation.targets.iloc[chunk.start : chunk.stop][TARGET_COLUMNS]
    target_lines = targets.to_csv(sep="\t", index=False, header=False).splitlines()
    count_lines = _joined_by_tabs(simulation.draw(chunk))
    lines = [f"{target}\t{counts}\n" for target, counts in zip(target_lines, count_lines, strict=True)]
    return "".join(lines).encode()


def _joined_by_tabs(counts_ts: np.ndarray) -> list[str]:
    """Return each row as text. All cells are formatted as one array, since a table has a cost for each column."""
    cells = pa.array(counts_ts.ravel()).cast(pa.string())
    rows = pa.FixedSizeListArray.from_arrays(cells, counts_ts.shape[1]).cast(pa.list_(pa.string()))
    return pc.binary_join(rows, "\t").to_pylist()
