"""Write a simulated cohort as the files that `covmodel run` reads."""

from collections.abc import Callable
from pathlib import Path

from isal import igzip

from covmodel.simulate import Simulation

SIMULATION_FILES = ("counts.tsv.gz", "targets.tsv", "samples.tsv", "truth.tsv")


def write_simulation(simulation: Simulation, folder: Path, progress: Callable[[float], None] | None = None) -> None:
    """Write SIMULATION_FILES into `folder`, holding one chunk of counts at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"targets": simulation.targets, "samples": simulation.samples, "truth": simulation.truth}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    written = 0
    # With no time stamp, a seed always gives the same checksum.
    with igzip.IGzipFile(folder / "counts.tsv.gz", "wb", mtime=0) as file:
        for chunk in simulation.chunks():
            file.write(chunk.to_csv(sep="\t", index=False, header=written == 0).encode())
            written += len(chunk)
            if progress:
                progress(written / len(simulation.targets))
