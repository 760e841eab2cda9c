"""Write a simulated cohort as the files, or the store, that `covmodel run` reads."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from covmodel.core.threads import map_ahead
from covmodel.data.cohort_store import write_store
from covmodel.data.provenance import Provenance
from covmodel.inputs.counts.formats import recipe_line
from covmodel.simulate.cohort import Simulation

SIMULATION_FILES = ("counts.tsv.gz", "targets.tsv", "samples.tsv", "truth.tsv")
Progress = Callable[[float], None] | None


def write_simulation(simulation: Simulation, folder: Path, progress: Progress = None, threads: int = 1) -> None:
    """Write SIMULATION_FILES into `folder`, holding a few chunks of counts at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"targets": simulation.targets, "samples": simulation.samples, "truth": simulation.truth}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)

    def text(rows: range) -> tuple[range, bytes]:
        # All cells as one array, since a table has a cost for each of its columns.
        counts_ts = simulation.draw(rows)
        cells = pa.FixedSizeListArray.from_arrays(pa.array(counts_ts.ravel()).cast(pa.string()), counts_ts.shape[1])
        lines = pc.binary_join(cells.cast(pa.list_(pa.string())), "\t").to_pylist()
        targets = simulation.targets.iloc[rows.start : rows.stop, :4].to_csv(sep="\t", index=False, header=False)
        return rows, "".join(map("{}\t{}\n".format, targets.splitlines(), lines)).encode()

    # With no time stamp, a seed always gives the same checksum.
    with igzip.IGzipFile(folder / "counts.tsv.gz", "wb", mtime=0) as file:
        if simulation.recipe:
            file.write(recipe_line(simulation.recipe))
        file.write(("\t".join([*simulation.targets.columns[:4], *simulation.samples["sample"]]) + "\n").encode())
        for rows, data in map_ahead(text, simulation.cuts(), threads):
            file.write(data)
            if progress:
                progress(rows.stop / len(simulation.targets))


def write_simulated_store(simulation: Simulation, folder: Path, progress: Progress = None, threads: int = 1) -> None:
    """Write cohort.zarr and truth.tsv into `folder`. The store holds what the other SIMULATION_FILES would."""
    (store := folder / "cohort.zarr").mkdir(parents=True)
    simulation.truth.to_csv(folder / "truth.tsv", sep="\t", index=False)
    targets = simulation.targets.assign(mappability=np.nan, duplicated=np.nan)
    samples = simulation.samples.rename(columns={"sex": "declared_sex"})
    blocks = map_ahead(simulation.draw, simulation.cuts(), threads)
    write_store(store, targets, samples, blocks, Provenance(recipe=simulation.recipe), min(threads, 4), progress)
