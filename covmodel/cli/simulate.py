"""`covmodel simulate`: a cohort with known CNVs, as files or as a store."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from covmodel.errors import InputError

if TYPE_CHECKING:
    from covmodel.simulate.cohort import Simulation


def simulate(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Folder for the cohort.")],
    samples: Annotated[int, Option(min=1, metavar="S", help="Number of samples.")],
    targets: Annotated[int | None, Option(min=1, metavar="T", help="Number of targets.")] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Draw from this model, on its targets.")
    ] = None,
    depth: Annotated[
        float | None, Option(min=1, metavar="N", help="Typical count. Default: 200, or the model's.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same cohort.")] = 1,
    tiled: Annotated[bool, Option("--tiled", help="Abutting 1 kb bins in place of exons.")] = False,
    store: Annotated[bool, Option("--store", help="Write the store DIR/cohort.zarr in place of tables.")] = False,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Default: all the cores allowed.")] = None,
) -> None:
    """Write a simulated cohort with planted CNVs."""
    if (targets is None) == (model is None) or (model and tiled):
        raise InputError("Give either --targets T, with or without --tiled, or --model MODEL.")
    simulation = simulate_cohort(out, samples, model or targets or 0, seed, tiled, store, threads, depth)
    size = f"{samples:,} samples x {len(simulation.targets):,} targets"
    print(f"Simulated {size}, with {simulation.n_events:,} planted events.")
    print(f"Files in {out}: {', '.join(sorted(path.name for path in out.iterdir()))}")


def simulate_cohort(
    out: Path,
    n_samples: int,
    targets: int | Path,  # their number, or a model
    seed: int = 1,
    tiled: bool = False,
    store: bool = False,
    threads: int | None = None,
    depth: float | None = None,
) -> "Simulation":
    from dask.system import cpu_count

    from covmodel.cli.progress import show_progress
    from covmodel.data.model import Model
    from covmodel.io.atomic import whole_folder
    from covmodel.simulate.cohort import DEPTH, simulate
    from covmodel.simulate.files import write_simulated_store, write_simulation
    from covmodel.simulate.from_model import simulate_from

    with whole_folder(out) as staging, show_progress() as progress:
        if isinstance(targets, Path):
            simulation = simulate_from(Model.load(targets), n_samples, seed, depth)
        else:
            simulation = simulate(n_samples, targets, seed, tiled=tiled, depth=depth or DEPTH)
        write = write_simulated_store if store else write_simulation
        write(simulation, staging, partial(progress, "simulate"), threads or cpu_count())
    return simulation
