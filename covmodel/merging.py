"""Joins the results of many batches into one."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from covmodel.blocks.pool import Pool
from covmodel.callset.assembly import merge_findings
from covmodel.callset.members import read_members
from covmodel.core.cores import cpu_count
from covmodel.core.kernels import load_compiler
from covmodel.core.log import RunLog, get_logger
from covmodel.data.cohort import ScratchFolder
from covmodel.data.result_folder import as_saved
from covmodel.errors import CovmodelError
from covmodel.inputs.sample_sheet import read_parents
from covmodel.io.atomic import check_destination, existing_parent
from covmodel.io.lock import sole_writer
from covmodel.io.text import FilePath
from covmodel.result import Result, watched
from covmodel.review.sources import Files, Sources

if TYPE_CHECKING:
    from distributed import Client

logger = get_logger(__name__)


def merge(
    results: FilePath | Iterable[FilePath],
    out: FilePath,
    *,
    client: "Client | None" = None,
    threads: int | None = None,
    overwrite: bool = False,
    ped: FilePath | None = None,
    dosage: Files = None,
    population: Files = None,
    aliases: FilePath | None = None,
    reviewed: Files = None,
    progress: Callable[[str, float], None] | None = None,
) -> Result:
    """Join saved results into one call set, with a genotype for every sample at every site.

    Parameters
    ----------
    results
        The folders of `run`, `call` and `update`, and of earlier merges, in any order. None is changed. The merged
        result reads the evidence of the first three kinds, so those must stay in place.
    out
        A new or empty folder for the merged result.
    client
        A Dask client, whose workers do the work. They must see the results, and the place of `out`.
    threads
        How many threads to use without a client. By default, the cores that this process may use.
    overwrite
        Whether to replace an earlier result at `out`, unless it is one of those that are merged.
    ped
        A PED file. Its families may be spread over several batches.
    dosage, population, aliases, reviewed
        As for `Result.report`. They take the place of the batches' own.
    progress
        Called as `progress(stage, fraction)` while the work goes on.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If a sample is in two results, if they are on different genome builds, or if one is missing or damaged.
    """
    folders = [Path(path) for path in ([results] if isinstance(results, str | PathLike) else results)]
    out = Path(out)
    _require_apart(out, folders)
    check_destination(out, overwrite)
    stages = _Stages(progress)
    pool = Pool(client, threads or cpu_count(), uses_blas=False)
    with sole_writer(out), RunLog.current_or_new().recording() as log:
        stages("read", 0)
        pool.submit(load_compiler)
        sources = Sources.read(dosage=dosage, population=population, aliases=aliases, reviewed=reviewed)
        parents = read_parents(ped) if ped else None
        members = read_members(folders, lambda fraction: stages("read", fraction))
        _require_apart(out, [batch.folder for batch in members.batches])
        logger.info("Merging %d batches: %s.", len(members.batches), ", ".join(batch.name for batch in members.batches))
        scratch = ScratchFolder(existing_parent(out))
        try:
            with watched(pool, members.batches[0].store.path, scratch.path):
                findings = merge_findings(members, pool, scratch, parents=parents, sources=sources, stage=stages)
            stages("save", 0)
            for note in findings.run["notes"]:
                logger.info("Note: %s", note)
            result = Result.of(replace(findings, run=findings.run | {"seconds": stages.seconds}, log=log.text))
            result.save(out, overwrite, client=client, threads=pool.threads)
        finally:
            scratch.remove()
    return Result.of(as_saved(result, out))


def _require_apart(out: Path, folders: list[Path]) -> None:
    """Refuse an output that would change or replace an input."""
    for folder in folders:
        if out.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(out.resolve()):
            raise CovmodelError(f"Writing {out} would change {folder}, which is being merged. Choose a new folder.")


class _Stages:
    """Passes the progress on, and keeps the time that each finished stage took."""

    def __init__(self, progress: Callable[[str, float], None] | None) -> None:
        self.seconds: dict[str, float] = {}
        self._progress = progress
        self._name = ""
        self._started = 0.0

    def __call__(self, name: str, fraction: float) -> None:
        if name != self._name:
            if self._name:
                self.seconds[self._name] = round(time.perf_counter() - self._started, 3)
            self._name = name
            self._started = time.perf_counter()
        if self._progress:
            self._progress(name, fraction)
