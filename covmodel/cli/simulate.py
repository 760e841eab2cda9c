"""The `simulate` command: a cohort with known CNVs, as tables or as a store."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from covmodel.cli import shared_options as shared
from covmodel.cli.progress import show_progress
from covmodel.cli.summary import list_files
from covmodel.core.cores import cpu_count
from covmodel.errors import InputError
from covmodel.io.atomic import whole_folder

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
    threads: shared.Threads = None,
) -> None:
    """Write a simulated cohort with planted CNVs."""
    by_number = targets is not None and model is None
    by_model = model is not None and targets is None and not tiled
    if not (by_number or by_model):
        raise InputError("Give either --targets T, with or without --tiled, or --model MODEL.")
    simulation = simulate_cohort(
        out,
        samples,
        n_targets=targets,
        model=model,
        depth=depth,
        seed=seed,
        tiled=tiled,
        as_store=store,
        threads=threads,
    )
    size = f"{samples:,} samples x {len(simulation.targets):,} targets"
    print(f"Simulated {size}, with {simulation.n_events:,} planted events.")
    print(list_files(out))


def simulate_cohort(
    out: Path,
    n_samples: int,
    *,
    n_targets: int | None = None,
    model: Path | None = None,
    depth: float | None = None,
    seed: int = 1,
    tiled: bool = False,
    as_store: bool = False,
    threads: int | None = None,
) -> "Simulation":
    """Simulate a cohort on the targets of `model`, or else on `n_targets` new ones, and write it into `out`."""
    from covmodel.data.model import Model
    from covmodel.simulate.cohort import DEPTH, simulate
    from covmodel.simulate.files import write_simulated_store, write_simulation
    from covmodel.simulate.from_model import simulate_from

    with whole_folder(out) as staging, show_progress() as progress:
        if model:
            simulation = simulate_from(Model.load(model), n_samples, seed, depth)
        else:
            assert n_targets is not None
            simulation = simulate(n_samples, n_targets, seed, tiled=tiled, depth=depth or DEPTH)
        write = write_simulated_store if as_store else write_simulation
        write(simulation, staging, partial(progress, "simulate"), threads or cpu_count())
    return simulation
