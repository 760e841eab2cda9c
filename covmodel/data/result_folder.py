"""The format of a result folder: writing findings into one, and reading them back.

Format 1 is that of release 0.1.0, whose run.json has no `format_version`. Format 2 adds run.log, and the rows of the
calls and sites in evidence/.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from covmodel.core.files import UNFINISHED
from covmodel.data import extents
from covmodel.data.columns import BLIND_SPOTS, CALLS, EXONS, FACTORS, PLOIDY, SAMPLES, SITES, TARGETS
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.data.model import Model
from covmodel.errors import CovmodelError, InputError
from covmodel.genome.genes import Genes
from covmodel.io.atomic import LOG_NAME, VCF_NAME
from covmodel.io.bgzf import index_of
from covmodel.io.tsv import tsv_bytes

FORMAT_VERSION = 2  # raise it when a release could misread what the next one writes
RUN_NAME = "run.json"


def write_findings(findings: Findings, folder: Path) -> None:
    """Write all that `read_findings` needs into an empty folder, except run.json."""
    for table in (CALLS, SAMPLES, TARGETS, SITES, PLOIDY, FACTORS, EXONS):
        if (frame := getattr(findings, table.name)) is not None:
            (folder / table.file_name).write_bytes(tsv_bytes(frame))
    for file in (findings.blind_spots_file, findings.vcf_file, index_of(findings.vcf_file)):
        _link_or_copy(file, folder / file.name)
    evidence = folder / "evidence"
    # The rows are written anew. A link to those of a loaded result would let that write change the old folder too.
    left_out = shutil.ignore_patterns(UNFINISHED, extents.CALLS_NAME, extents.SITES_NAME)
    shutil.copytree(findings.evidence.path, evidence, ignore=left_out, copy_function=_link_or_copy)
    call_keys = extents.call_keys(findings.calls, findings.samples)
    extents.write_rows(evidence / extents.CALLS_NAME, call_keys, findings.call_rows)
    extents.write_rows(evidence / extents.SITES_NAME, extents.site_keys(findings.sites), findings.site_rows)
    findings.model.save(folder / "model")
    (folder / LOG_NAME).write_text(findings.log, encoding="utf-8", errors="backslashreplace")


def write_run(run: dict[str, Any], folder: Path) -> None:
    """Write run.json, which marks the folder as a result."""
    (folder / RUN_NAME).write_text(json.dumps(run | {"format_version": FORMAT_VERSION}, indent=2) + "\n")


def read_findings(out: str | os.PathLike[str]) -> Findings:
    """Read a result folder of this format or an earlier one. A newer or a damaged one is refused."""
    folder = Path(out).absolute()
    if not (folder / RUN_NAME).is_file():
        raise InputError(f"{out} is not a covmodel result: it has no run.json. Give the OUT of `covmodel run`.")
    try:
        run = json.loads((folder / RUN_NAME).read_text())
        if run.get("format_version", 1) > FORMAT_VERSION:
            raise InputError(f"{out} was written by covmodel {run['version']}. Upgrade covmodel to read it.")
        return _read(folder, run)
    except CovmodelError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{out} is not a whole covmodel result ({error}). Copy it again, or run it again.") from None


def _read(folder: Path, run: dict[str, Any]) -> Findings:
    calls = CALLS.read(folder / CALLS.file_name)
    samples = SAMPLES.read(folder / SAMPLES.file_name)
    targets = TARGETS.read(folder / TARGETS.file_name)
    sites = SITES.read(folder / SITES.file_name)
    evidence = folder / "evidence"
    if run.get("format_version", 1) == 1:
        call_rows = extents.recover_rows(calls, targets)
        site_rows = extents.recover_rows(sites, targets)
    else:
        call_rows = extents.read_rows(evidence / extents.CALLS_NAME, extents.call_keys(calls, samples))
        site_rows = extents.read_rows(evidence / extents.SITES_NAME, extents.site_keys(sites))
    exons = folder / EXONS.file_name
    log = folder / LOG_NAME
    return Findings(
        calls=calls,
        samples=samples,
        targets=targets,
        sites=sites,
        ploidy=PLOIDY.read(folder / PLOIDY.file_name),
        factors=FACTORS.read(folder / FACTORS.file_name),
        exons=EXONS.read(exons) if exons.exists() else None,
        call_rows=call_rows,
        site_rows=site_rows,
        genes=Genes(targets),
        model=Model.load(folder / "model"),
        run=run,
        log=log.read_text(encoding="utf-8") if log.exists() else "",
        evidence=EvidenceStore(evidence),
        blind_spots_file=folder / BLIND_SPOTS.file_name,
        vcf_file=folder / VCF_NAME,
        scratch=None,
    )


def _link_or_copy(source: str | Path, destination: str | Path) -> None:
    """Link a file where the file system allows it, and else copy it. These files are large, and never change."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
