"""The work behind `run`, from files to files."""

from __future__ import annotations

import json
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING

from dask.system import cpu_count

from covmodel.blocks.cluster.connection import connect
from covmodel.cli.progress import show_progress
from covmodel.counting.options import CountOptions
from covmodel.errors import ConvergenceWarning, CovmodelError
from covmodel.io.atomic import check_destination, existing_parent
from covmodel.io.checkpoint_folder import HEAD, check_checkpoint_folder, remove_checkpoint
from covmodel.options import CHECKPOINT_SECONDS, Options

if TYPE_CHECKING:
    from distributed import Client

    from covmodel.counting.inputs import Inputs
    from covmodel.data.model import Model
    from covmodel.result import Result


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
    annotation: Path | None = None
    model: Path | None = None
    update: bool = False
    half_life: float = Options.half_life
    resume: bool = False
    checkpoint_every: float = CHECKPOINT_SECONDS
    regions: list[str] | None = None
    exclude_regions: list[str] | None = None
    exclude_samples: list[str] | None = None
    counting: CountOptions = field(default_factory=CountOptions)

    @property
    def checkpoint(self) -> Path:
        return Path(f"{self.out.resolve()}.checkpoint")


def run_cohort(options: RunOptions, **joining: Path | None) -> Result:
    """Read, fit, call and save. The quick refusals come first, even before the slow imports."""
    inputs = [
        path for path in (*options.counts, options.targets, options.samples, options.annotation, options.model) if path
    ]
    check_destination(options.out, options.overwrite, inputs)
    _check_checkpoint(options)
    threads = options.threads or cpu_count()
    with (
        _scratch_beside(options.out, clear=options.resume) as scratch,
        connect(options.workers, options.scheduler, threads, **joining) as client,
        show_progress() as progress,
    ):
        from covmodel.blocks.cluster.workers import check_workers
        from covmodel.counting.inputs import counted_inputs
        from covmodel.data.model import Model

        model = Model.load(options.model) if options.model else None
        check_workers(client, scratch, options.device)
        sources = options.counts, options.targets, options.out, options.counting
        with counted_inputs(*sources, client, threads, partial(progress, "count"), model) as counted:
            result = _read_and_call(options, model, counted, scratch, client, threads, progress)
            result.save(options.out, overwrite=options.overwrite)
    remove_checkpoint(options.checkpoint)
    return result


def _check_checkpoint(options: RunOptions) -> None:
    check_checkpoint_folder(options.checkpoint)
    if not options.resume and not options.overwrite and (options.checkpoint / HEAD).exists():
        raise CovmodelError(
            f"{options.checkpoint} holds the work of a run that was stopped. "
            "Go on from it with --resume, or start afresh with --overwrite."
        )


@contextmanager
def _scratch_beside(out: Path, clear: bool) -> Iterator[Path]:
    """Workers on other hosts see OUT's file system, and not our /tmp. `clear` removes what a killed run left there."""
    parent, prefix = existing_parent(out), f"covmodel-{sha256(bytes(out.resolve())).hexdigest()[:12]}-"
    for folder in out.resolve().parents if clear else ():
        for left in folder.glob(f"{prefix}*"):
            shutil.rmtree(left, ignore_errors=True)
    with TemporaryDirectory(dir=parent, prefix=prefix, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def _read_and_call(
    options: RunOptions,
    model: Model | None,
    counted: Inputs,
    scratch: Path,
    client: Client | None,
    threads: int,
    progress: Callable[[str, float], None],
) -> Result:
    from covmodel.inputs.cohort import read_cohort

    if threads > 1:  # Numba's import would otherwise leave all cores but one idle
        Thread(target=import_module, args=["covmodel.workspace"]).start()
    started = time.perf_counter()
    with read_cohort(
        counted.counts,
        targets=counted.targets,
        samples=options.samples,
        regions=options.regions,
        exclude_regions=options.exclude_regions,
        exclude_samples=options.exclude_samples,
        scratch=scratch,
        threads=threads,
        progress=partial(progress, "read"),
    ) as cohort:
        read_seconds = time.perf_counter() - started
        from covmodel.workspace import Workspace

        if not options.resume:
            remove_checkpoint(options.checkpoint)
        workspace = Workspace(
            cohort,
            client,
            threads=threads,
            device=options.device,
            genome=options.genome,
            progress=progress,
            options=Options(half_life=options.half_life),
            annotation=options.annotation,
            ped=options.samples if options.samples and options.samples.is_file() else None,  # a pipe is spent
            model=model,
            update=options.update,
            checkpoint=None if model else options.checkpoint,
            checkpoint_every=options.checkpoint_every,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the summary says it
            result = workspace.call()
    run = result.run | {
        "options": json.loads(json.dumps(asdict(options), default=str)) | result.run["options"],
        "seconds": {"read": round(read_seconds, 3)} | result.run["seconds"],
        "notes": [*counted.notes, *result.notes],
    }
    return replace(result, run=run)
