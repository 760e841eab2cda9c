"""`covmodel simulate`: a cohort with known CNVs, as files or as a store."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from covmodel.simulate import Simulation


def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Folder for the cohort.")],
    samples: Annotated[int, Option(min=1, metavar="S", help="Number of samples.")],
    targets: Annotated[int, Option(min=1, metavar="T", help="Number of targets.")],
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same cohort.")] = 1,
    tiled: Annotated[bool, Option("--tiled", help="Abutting 1 kb bins in place of exons.")] = False,
    store: Annotated[bool, Option("--store", help="Write the store DIR/cohort.zarr in place of tables.")] = False,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Default: all the cores allowed.")] = None,
) -> None:
    """Write a simulated cohort with planted CNVs."""
    simulation = simulate_cohort(out, samples, targets, seed, tiled, store, threads)
    print(f"Simulated {samples:,} samples x {targets:,} targets, with {simulation.n_events:,} planted events.")
    print(f"Files in {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")


def simulate_cohort(
    out: Path,
    n_samples: int,
    n_targets: int,
    seed: int = 1,
    tiled: bool = False,
    store: bool = False,
    threads: int | None = None,
) -> "Simulation":
    from dask.system import cpu_count

    from covmodel.cli.progress import show_progress
    from covmodel.io.atomic import whole_folder
    from covmodel.io.simulation import write_simulated_store, write_simulation
    from covmodel.simulate import simulate

    with whole_folder(out) as staging, show_progress() as progress:
        simulation = simulate(n_samples, n_targets, seed, tiled=tiled)
        write = write_simulated_store if store else write_simulation
        write(simulation, staging, partial(progress, "simulate"), threads or cpu_count())
    return simulation
