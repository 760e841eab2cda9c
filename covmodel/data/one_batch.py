"""A merged result as it bears on one sample. The targets of other kits say nothing of that sample, and are left out."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.data.result_folder import read_findings
from covmodel.genome.genes import Genes

OWN_RUN_KEYS = ("version", "model", "converged", "notes")  # of run.json, which a patient's report takes from the batch


def on_own_kit(findings: Findings, column: int) -> Findings:
    """Return the findings of all samples at the targets that one of them has."""
    evidence = findings.evidence
    if not isinstance(evidence, MergedEvidence) or len(evidence.kits.has_kt) == 1:
        return findings
    kit = evidence.batch_of(column).kit
    has_t = evidence.kits.has_kt[kit]
    n_before_t = np.r_[0, np.cumsum(has_t)]

    def in_kit(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(n_before_t[rows.to_numpy()], rows.index, rows.columns)

    call_rows = in_kit(findings.call_rows).loc[findings.calls.index]
    targets = findings.targets[has_t].reset_index(drop=True)
    return replace(
        findings,
        calls=findings.calls[call_rows["stop"] > call_rows["first"]],
        targets=targets,
        call_rows=call_rows,
        site_rows=in_kit(findings.site_rows),
        genes=Genes(targets),
        evidence=evidence.on_kit(kit),
    )


def as_called(findings: Findings, column: int) -> Findings:
    """Return `on_own_kit` with the targets, the model and the notes of the run that called the sample."""
    if not isinstance(findings.evidence, MergedEvidence):
        return findings
    own = read_findings(findings.evidence.batch_of(column).folder)
    findings = on_own_kit(findings, column)
    return replace(
        findings,
        targets=own.targets.assign(contig=findings.targets["contig"]),
        genes=own.genes,
        paralogs=None if own.paralogs is None else findings.paralogs,
        homozygosity=None if own.homozygosity is None else findings.homozygosity,
        model=own.model,
        run=findings.run | {key: own.run[key] for key in OWN_RUN_KEYS},
    )
