"""The work that `run`, `call` and `update` share: count, read, fit, call and save.

The quick refusals come first. So the slow imports are made inside the functions, each just before it is needed.
"""

from __future__ import annotations

import json
import os
import shutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING

from covmodel.cli.cluster_options import ClusterOptions
from covmodel.cli.progress import Progress, show_progress
from covmodel.core.access import adopt_group
from covmodel.core.log import RunLog, get_logger
from covmodel.core.precompile import precompiling
from covmodel.counting.options import CountOptions
from covmodel.errors import ConvergenceWarning, CovmodelError
from covmodel.io.atomic import COUNTED_NAME, check_destination, existing_parent
from covmodel.io.checkpoint_folder import HEAD, check_checkpoint_folder, remove_checkpoint
from covmodel.io.lock import sole_writer
from covmodel.options import CHECKPOINT_SECONDS, Options

if TYPE_CHECKING:
    from distributed import Client

    from covmodel.counting.inputs import Inputs
    from covmodel.data.cohort import Cohort
    from covmodel.data.model import Model
    from covmodel.result import Result

logger = get_logger(__name__)


@dataclass(frozen=True)
class RunOptions:
    """The options of `run`, `call` or `update`, by the same names. They are recorded in run.json."""

    counts: list[Path]
    out: Path
    targets: Path | None = None
    samples: Path | None = None
    labels: list[str] | None = None
    genome: str | None = None
    device: str = "auto"
    overwrite: bool = False
    annotation: Path | None = None
    variants: list[Path] | None = None
    dosage: list[Path] | None = None
    population: list[Path] | None = None
    aliases: Path | None = None
    reviewed: list[Path] | None = None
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
        """The folder beside OUT that holds the checkpoint while the run lasts."""
        return Path(f"{self.out.resolve()}.checkpoint")


@dataclass(frozen=True)
class _Resources:
    """What every stage of a run works with."""

    client: Client | None
    threads: int
    scratch: Path
    progress: Progress


def run_cohort(options: RunOptions, cluster: ClusterOptions | None = None, *, verbose: bool = False) -> Result:
    """Take the inputs to a saved result folder, and return the result."""
    check_destination(options.out, options.overwrite, _input_files(options))
    with sole_writer(options.out):
        _check_checkpoint(options)
        result = _run(options, cluster or ClusterOptions(), verbose)
        adopt_group(options.out / COUNTED_NAME)
        remove_checkpoint(options.checkpoint)
    return result


def _run(options: RunOptions, cluster: ClusterOptions, verbose: bool) -> Result:
    with (
        RunLog.current_or_new().recording() as log,
        _scratch_beside(options.out, clear=options.resume) as scratch,
        cluster.connect() as client,
        show_progress(plain=verbose) as progress,
        precompiling(cluster.n_threads),
    ):
        resources = _Resources(client=client, threads=cluster.n_threads, scratch=scratch, progress=progress)
        model = _load_model(options.model) if options.model else None
        with _counted(options, model, resources) as inputs:
            result = _read_and_call(options, model, inputs, resources)
            logger.info("Writing the results to %s.", options.out)
            where = {"threads": cluster.threads, "workers": cluster.workers, "scheduler": cluster.scheduler}
            result = replace(result, run=result.run | {"options": result.run["options"] | where}, log=log.text)
            result.save(options.out, overwrite=options.overwrite, client=client, threads=resources.threads)
    return result


def _input_files(options: RunOptions) -> Iterator[str | Path]:
    """Yield all that the run may read, with the files that its folders and lists stand for."""
    from covmodel.io.paths import expand_inputs, expand_variants

    yield from filter(None, [options.targets, options.samples, options.annotation, options.aliases, options.model])
    for paths in (options.dosage, options.population, options.reviewed):
        yield from paths or []
    yield from filter(None, [options.counting.reference, options.counting.paralogs])
    for choices in (options.regions, options.exclude_regions, options.exclude_samples):
        yield from filter(os.path.isfile, choices or [])
    yield from expand_variants(options.variants or [])
    yield from options.counts
    yield from expand_inputs(options.counts)


def _check_checkpoint(options: RunOptions) -> None:
    """Refuse a run that would lose the work of a stopped run, or a user's files in its place."""
    check_checkpoint_folder(options.checkpoint)
    if (options.checkpoint / HEAD).exists() and not (options.resume or options.overwrite):
        raise CovmodelError(
            f"{options.checkpoint} holds the work of a run that was stopped. "
            "Go on from it with --resume, or start afresh with --overwrite."
        )


@contextmanager
def _scratch_beside(out: Path, clear: bool) -> Iterator[Path]:
    """Yield a temporary folder beside OUT, because workers on other hosts see that file system and not this /tmp.

    Its name is derived from OUT's, so that `clear` can remove the folders that a killed run left.
    """
    digest = sha256(bytes(out.resolve())).hexdigest()
    prefix = f"covmodel-{digest[:12]}-"
    if clear:
        for left in existing_parent(out).glob(f"{prefix}*"):
            shutil.rmtree(left, ignore_errors=True)
    with TemporaryDirectory(dir=existing_parent(out), prefix=prefix, ignore_cleanup_errors=True) as scratch:
        yield Path(scratch)


def _load_model(folder: Path) -> Model:
    from covmodel.data.model import Model

    model = Model.load(folder)
    logger.info("Opened %s: %r.", folder, model)
    return model


@contextmanager
def _counted(options: RunOptions, model: Model | None, resources: _Resources) -> Iterator[Inputs]:
    """Count any BAM and CRAM files among the inputs, and yield the files that are then to be read."""
    from covmodel.blocks.cluster.workers import check_workers
    from covmodel.counting.inputs import counted_inputs

    check_workers(resources.client, resources.scratch, options.device)
    with counted_inputs(
        options.counts,
        options.targets,
        options.out,
        options.counting,
        client=resources.client,
        threads=resources.threads,
        progress=partial(resources.progress, "count"),
        model=model,
    ) as inputs:
        for note in inputs.notes:
            logger.info("Note: %s", note)
        yield inputs


def _read_and_call(options: RunOptions, model: Model | None, inputs: Inputs, resources: _Resources) -> Result:
    """Return the result of the counts, with the command's own options, times and notes added to its `run`."""
    from covmodel.inputs.cohort import read_cohort

    if resources.threads > 1:  # importing Numba after the reading would leave all cores but one idle
        Thread(target=import_module, args=["covmodel.workspace"]).start()
    started = time.perf_counter()
    with read_cohort(
        inputs.counts,
        targets=inputs.targets,
        samples=options.samples,
        labels=options.labels,
        regions=options.regions,
        exclude_regions=options.exclude_regions,
        exclude_samples=options.exclude_samples,
        paralogs=inputs.paralogs,
        reference=inputs.reference,
        scratch=resources.scratch,
        client=resources.client,
        threads=resources.threads,
        progress=partial(resources.progress, "read"),
    ) as cohort:
        read_seconds = time.perf_counter() - started
        result = _call(cohort, options, model, resources)

    given_options = json.loads(json.dumps(asdict(options), default=str))  # paths become text
    run = result.run | {
        "options": given_options | result.run["options"],
        "seconds": {"read": round(read_seconds, 3)} | result.run["seconds"],
        "notes": [*inputs.notes, *result.notes],
    }
    return replace(result, run=run)


def _call(cohort: Cohort, options: RunOptions, model: Model | None, resources: _Resources) -> Result:
    from covmodel.workspace import Workspace

    if not options.resume:
        remove_checkpoint(options.checkpoint)
    workspace = Workspace(
        cohort,
        resources.client,
        threads=resources.threads,
        device=options.device,
        genome=options.genome,
        progress=resources.progress,
        options=Options(half_life=options.half_life),
        annotation=options.annotation,
        variants=options.variants,
        dosage=options.dosage,
        population=options.population,
        aliases=options.aliases,
        reviewed=options.reviewed,
        model=model,
        update=options.update,
        checkpoint=None if model else options.checkpoint,
        checkpoint_every=options.checkpoint_every,
    )
    # The same text is among the result's notes, which the summary and the log show.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return workspace.call()
