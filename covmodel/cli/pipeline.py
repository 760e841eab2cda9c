"""The work behind `run` and `simulate`, from files to files."""

from __future__ import annotations

import json
import time
import warnings
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from dask.system import cpu_count

from covmodel.blocks.cluster import connect
from covmodel.cli.progress import show_progress
from covmodel.errors import ConvergenceWarning
from covmodel.io.atomic import check_destination, existing_parent, whole_folder

if TYPE_CHECKING:
    from covmodel.result import Result
    from covmodel.simulate import Simulation


@dataclass(frozen=True)
class RunOptions:
    counts: list[Path]
    out: Path
    targets: Path | None = None
    samples: Path | None = None
    genome: str | None = None
    threads: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    overwrite: bool = False


def run_cohort(options: RunOptions) -> Result:
    """Read, fit, call and save. The quick refusals come first, even before the slow imports."""
    inputs = [path for path in (*options.counts, options.targets, options.samples) if path]
    check_destination(options.out, options.overwrite, inputs)
    threads = options.threads or cpu_count()
    with connect(options.workers, options.scheduler, threads) as client, show_progress() as progress:
        from covmodel.io.cohort import read_cohort

        if threads > 1:  # Numba's import would otherwise leave all cores but one idle
            Thread(target=import_module, args=["covmodel.workspace"]).start()
        started = time.perf_counter()
        with read_cohort(
            options.counts,
            targets=options.targets,
            samples=options.samples,
            scratch=existing_parent(options.out),  # workers on other hosts see OUT's file system, not our /tmp
            threads=threads,
            progress=partial(progress, "read"),
        ) as cohort:
            read_seconds = time.perf_counter() - started
            from covmodel.workspace import Workspace

            workspace = Workspace(
                cohort, client, threads=threads, device=options.device, genome=options.genome, progress=progress
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the summary says it
                workspace.fit()
                result = workspace.call()
            given = json.loads(json.dumps(asdict(options), default=str))
            result.run["options"] = given | result.run["options"]
            result.run["seconds"] = {"read": round(read_seconds, 3)} | result.run["seconds"]
            result.save(options.out, overwrite=options.overwrite)
    return result


def simulate_cohort(out: Path, n_samples: int, n_targets: int, seed: int = 1, tiled: bool = False) -> Simulation:
    from covmodel.io.simulation import write_simulation
    from covmodel.simulate import simulate

    with whole_folder(out) as staging, show_progress() as progress:
        simulation = simulate(n_samples, n_targets, seed, tiled=tiled)
        write_simulation(simulation, staging, partial(progress, "simulate"))
    return simulation
