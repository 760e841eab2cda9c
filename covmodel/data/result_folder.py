"""The format of a result folder: writing findings into one, and reading them back.

People sort the tables, filter them and save them from spreadsheets. So each is written twice, and what is read back
is the copy in evidence/. run.json has every file's checksum, which shows any damage.

Format 1 is that of release 0.1.0, whose run.json has no `format_version`. Format 2 adds the copies, the checksums,
run.log, and the rows of the calls and sites. A merged result has no model, and its run.json lists its `batches`.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Future, Pool
from covmodel.core.log import get_logger, warn_at_once
from covmodel.data import extents, format_1
from covmodel.data.batch_list import find_batches
from covmodel.data.columns import (
    ALIASES,
    CALLS,
    EXONS,
    FACTORS,
    HOMOZYGOSITY,
    PARALOGS,
    PLOIDY,
    SAMPLES,
    SITES,
    TARGETS,
    Table,
)
from covmodel.data.evidence import ARRAY_TYPES, BASELINE_NAME, EvidenceStore
from covmodel.data.findings import Findings
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.data.model import Model
from covmodel.data.model.file import write_model
from covmodel.data.table_files import write_table
from covmodel.errors import CovmodelError, InputError
from covmodel.genome.genes import Genes
from covmodel.io.atomic import LOG_NAME, RUN_NAME, VCF_NAME
from covmodel.io.checksums import checked_files, checksum
from covmodel.io.records import DAMAGE
from covmodel.io.tabix import index_of

logger = get_logger(__name__)

FORMAT_VERSION = 2  # raise it when a release could misread what the next one writes
EVIDENCE = "evidence"
USUAL_TABLES = (CALLS, SAMPLES, TARGETS, SITES, PLOIDY, FACTORS)  # that every result has
TABLES = (*USUAL_TABLES, EXONS, PARALOGS, HOMOZYGOSITY, ALIASES)
COPY_SUFFIX = ".table"  # not .tsv, so that a search for the tables finds each once
MIN_SENT_BYTES = 2**22  # by judgement: a smaller file is checked in less time than a task takes to start

Frames = dict[str, pd.DataFrame]  # by their names in `Findings`


def write_findings(findings: Findings, folder: Path, courier: Courier) -> list[Future]:
    """Write all that `read_findings` needs, except run.json, into a new folder. The futures finish the tables."""
    for file in (findings.vcf_file, index_of(findings.vcf_file)):
        _require_unchanged(file, findings)
        _link_or_copy(file, folder / file.name)
    _copy_evidence(findings.evidence, folder / EVIDENCE)
    writing = []
    for table in TABLES:
        if (frame := getattr(findings, table.name)) is not None:
            writing += write_table(courier, frame, [folder / table.file_name, folder / _copy_name(table)])
    courier.pool.start()
    extents.write_rows(folder / EVIDENCE / extents.CALLS_NAME, findings.calls, findings.call_rows)
    extents.write_rows(folder / EVIDENCE / extents.SITES_NAME, findings.sites, findings.site_rows)
    if findings.model:
        write_model(findings.model, folder / "model", findings.model.checksum)
    (folder / LOG_NAME).write_text(findings.log, encoding="utf-8", errors="backslashreplace")
    return writing


def list_checksums(folder: Path, pool: Pool) -> dict[str, str]:
    """Return the checksums of a finished folder's files, by name. The workers read the large ones."""
    files = checked_files(folder)
    large = [name for name, path in files.items() if path.stat().st_size >= MIN_SENT_BYTES]
    of_large = dict(zip(large, pool.gather(pool.map(checksum, [files[name] for name in large])), strict=True))
    return {name: of_large.get(name) or checksum(path) for name, path in files.items()}


def write_run(run: dict[str, Any], checksums: dict[str, str], folder: Path) -> None:
    """Write run.json, which marks the folder as a result and lists its files. It must come last."""
    about = {"format_version": FORMAT_VERSION, "files": checksums}
    (folder / RUN_NAME).write_text(json.dumps(run | about, indent=2) + "\n")


@dataclass(frozen=True)
class SavedTables:
    """A result folder without its model, which takes long to read."""

    folder: Path
    run: dict[str, Any]
    evidence: EvidenceStore
    frames: Frames


def read_tables(out: str | os.PathLike[str]) -> SavedTables:
    """Read a result folder of this format or an earlier one. A newer or a damaged one is refused."""
    folder = Path(out).absolute()
    if not (folder / RUN_NAME).is_file():
        raise InputError(f"{out} is not a covmodel result: it has no run.json. Give the OUT of `covmodel run`.")
    with _reading(folder, RUN_NAME):
        run = json.loads((folder / RUN_NAME).read_bytes())
        version = run.get("format_version", 1)
        if version > FORMAT_VERSION:
            raise InputError(f"{out} was written by covmodel {run['version']}. Upgrade covmodel to read it.")
        with _reading(folder, f"{EVIDENCE}/{BASELINE_NAME}"):
            evidence = EvidenceStore.open(folder / EVIDENCE)
        if "batches" in run:
            evidence = MergedEvidence(evidence.path, evidence.written_at, find_batches(run["batches"], folder))
        frames = _read_format_1(folder, run, evidence) if version == 1 else _read_copies(folder, run["files"])
    if "paralogs" in frames:
        frames["paralogs"] = frames["paralogs"].astype({"cn": "Int64"})
    return SavedTables(folder=folder, run=run, evidence=evidence, frames=frames)


def read_findings(out: str | os.PathLike[str]) -> Findings:
    """Read what `read_tables` does, and the model."""
    saved = read_tables(out)
    folder = saved.folder
    frames = saved.frames
    log = folder / LOG_NAME
    findings = Findings(
        calls=frames["calls"],
        samples=frames["samples"],
        targets=frames["targets"],
        sites=frames["sites"],
        ploidy=frames["ploidy"],
        factors=frames["factors"],
        exons=frames.get("exons"),
        paralogs=frames.get("paralogs"),
        homozygosity=frames.get("homozygosity"),
        aliases=frames.get("aliases"),
        call_rows=frames["call_rows"],
        site_rows=frames["site_rows"],
        genes=Genes(frames["targets"]),
        model=None if "batches" in saved.run else Model.load(folder / "model"),
        run=saved.run,
        log=log.read_text(encoding="utf-8", errors="replace") if log.exists() else "",
        evidence=saved.evidence,
        vcf_file=folder / VCF_NAME,
        scratch=None,
    )
    saved.evidence.require_same()
    return findings


def as_saved(findings: Findings, out: Path) -> Findings:
    """Return findings that have just been saved as `read_findings` would, without reading their tables again."""
    folder = out.absolute()
    saved = EvidenceStore.open(folder / EVIDENCE)
    return replace(
        findings,
        run=json.loads((folder / RUN_NAME).read_bytes()),
        evidence=replace(findings.evidence, path=saved.path, written_at=saved.written_at),
        vcf_file=folder / VCF_NAME,
        scratch=None,
    )


def _read_copies(folder: Path, checksums: dict[str, str]) -> Frames:
    """Return the tables as they were written, once the files that covmodel reads have proved to be whole."""
    for name, expected in checksums.items():
        if Path(name).parent.name:  # in evidence/ or model/
            _require_checksum(folder, name, expected)
    tables = [table for table in TABLES if table in USUAL_TABLES or _copy_name(table) in checksums]
    for table in tables:
        shown = folder / table.file_name
        if shown.is_file() and checksum(shown) != checksums[table.file_name]:
            warn_at_once(logger, f"{shown} has changed since the run. covmodel goes by the table as it was written.")
    frames = {table.name: table.read(folder / _copy_name(table)) for table in tables}
    frames["call_rows"] = extents.read_rows(folder / EVIDENCE / extents.CALLS_NAME)
    frames["site_rows"] = extents.read_rows(folder / EVIDENCE / extents.SITES_NAME)
    return frames


def _read_format_1(folder: Path, run: dict[str, Any], evidence: EvidenceStore) -> Frames:
    """Return the tables, if they still fit one another and the evidence."""
    model = Model.load(folder / "model")
    with _reading(folder, f"{EVIDENCE}/{BASELINE_NAME}"):
        shape = (len(evidence.baseline("region_t")), len(evidence.baseline("tail_s")))
        evidence.baseline("ploidy_rs")
    with _reading(folder, EVIDENCE):
        if any(evidence.array(name).shape != shape for name in ARRAY_TYPES):
            raise ValueError("its arrays differ in size")
    if model.checksum != run["model"]:
        raise ValueError("it names another model than the folder has")

    frames: Frames = {}
    for table in (*USUAL_TABLES, EXONS):
        if table is not EXONS or "exons" in frames["calls"]:
            with _reading(folder, table.file_name):
                format_1.require_last_line(folder / table.file_name)
                frames[table.name] = table.read(folder / table.file_name)
    with _reading(folder, f"{SAMPLES.file_name} or {VCF_NAME}"):
        format_1.require_samples(frames["samples"], folder / VCF_NAME)
    with _reading(folder, TARGETS.file_name):
        format_1.require_targets(frames["targets"], evidence, model, has_models_names=not run["called_against"])
    for table in (PLOIDY, FACTORS):
        with _reading(folder, table.file_name):
            format_1.require_rows_of(frames["samples"], frames[table.name])
    with _reading(folder, CALLS.file_name):
        format_1.require_calls(frames["calls"], frames["samples"])
        frames["call_rows"] = extents.recover_rows(frames["calls"], frames["targets"])
    with _reading(folder, SITES.file_name):
        format_1.require_sites(frames["sites"], frames["calls"])
        frames["site_rows"] = extents.recover_rows(frames["sites"], frames["targets"])
    if "exons" in frames:
        with _reading(folder, EXONS.file_name):
            format_1.require_exons(frames["exons"], frames["calls"])
    return frames


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[None]:
    """Turn the faults of reading one file into a message that names it."""
    try:
        yield
    except CovmodelError:
        raise
    except DAMAGE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(
            f"{folder} is not a whole covmodel result: {name} is damaged or was changed ({cause}). "
            "Copy it again, or run it again."
        ) from None


def _require_checksum(folder: Path, name: str, expected: str) -> None:
    with _reading(folder, name):
        if checksum(folder / name) != expected:
            raise ValueError("its checksum is wrong")


def _require_unchanged(path: Path, findings: Findings) -> None:
    """Refuse one of a loaded result's large files if it is no longer as it was written."""
    findings.evidence.require_same()
    if expected := findings.run.get("files", {}).get(path.name):
        _require_checksum(path.parent, path.name, expected)


def _copy_name(table: Table) -> str:
    return f"{EVIDENCE}/{table.name}{COPY_SUFFIX}"


def _copy_evidence(evidence: EvidenceStore, destination: Path) -> None:
    for file in evidence.own_files():
        copy = destination / file.relative_to(evidence.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        _link_or_copy(file, copy)


def _link_or_copy(source: Path, destination: Path) -> None:
    """Link a file where the file system allows it, and else copy it. These files are large, and never change."""
    folder = destination.parent.stat()
    # A link would keep its own group, in a folder that gives its group to new files.
    if not folder.st_mode & stat.S_ISGID or folder.st_gid == source.stat().st_gid:
        with suppress(OSError):
            os.link(source, destination)
            return
    shutil.copyfile(source, destination)
