"""From a decoded cohort to its findings: the tables, the large files that the workers write, and the model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.calls.blind_spots import write_blind_spots
from covmodel.calls.call_table import CallTables, tabulate_calls
from covmodel.calls.cohort_tables import factor_table, ploidy_table, sample_table, target_table
from covmodel.calls.decoding import Decoding
from covmodel.calls.events import list_events
from covmodel.calls.inheritance import with_inheritance
from covmodel.calls.no_calls import list_no_calls
from covmodel.data.cohort import ScratchFolder
from covmodel.data.columns import BLIND_SPOTS
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.fit.finished import FinishedFit
from covmodel.fit.new_model import CallingSummary, model_after
from covmodel.genome.genes import Genes
from covmodel.io.atomic import VCF_NAME
from covmodel.vcf.cohort import write_vcf


def assemble(
    fit: FinishedFit,
    decoding: Decoding,
    *,
    evidence: EvidenceStore,
    scratch: ScratchFolder,
    exons: pd.DataFrame | None,
    parents: pd.DataFrame | None,
) -> Findings:
    """Return the findings of a fit. Their `run` and `log` are left for the workspace, which knows them."""
    pool = fit.problem.pool
    cohort = fit.problem.cohort
    events = list_events(decoding.segments, fit)
    no_calls = list_no_calls(fit, decoding)
    evidence.write_no_calls(no_calls)
    samples = sample_table(fit, events, no_calls)
    genes = Genes(cohort.targets)
    # The workers write this while the driver goes on.
    blind_spots_file = scratch.path / BLIND_SPOTS.file_name
    callable_shares = write_blind_spots(pool, evidence, cohort.targets, genes, samples, blind_spots_file)

    targets = target_table(fit, decoding.targets.params)
    tables = tabulate_calls(events, samples, cohort.targets, fit.problem.usable_t, genes, no_calls)
    if exons is not None:
        tables = tables.annotated(exons)

    # Writing the VCF genotypes every sample at every site, and so counts the samples that could be called there.
    known_j = _saved_frequencies(fit, tables)
    vcf_file = scratch.path / VCF_NAME
    callable_j = write_vcf(
        pool,
        evidence,
        vcf_file,
        calls=tables.calls.join(tables.call_rows),
        sites=tables.sites.join(tables.site_rows),
        samples=samples,
        targets=targets,
        genome=fit.survey.genome,
        known_j=known_j,
    )
    tables = tables.with_frequencies(callable_j, known_j)

    calling = CallingSummary(
        params=decoding.targets.params,
        information=decoding.targets.information,
        common=decoding.targets.common,
        sites=tables.site_counts(),
        calls_s=samples["calls"].to_numpy(),
        failed_s=samples["failed"].to_numpy(),
    )
    model = model_after(fit, calling)
    callable_s, callable_t = callable_shares.result()
    findings = Findings(
        calls=tables.calls,
        samples=samples.assign(callable=callable_s.round(4)),
        targets=targets.assign(callable=callable_t.round(3)),
        sites=tables.sites,
        ploidy=ploidy_table(fit, decoding.sums_r2s),
        factors=factor_table(fit),
        exons=exons,
        call_rows=tables.call_rows,
        site_rows=tables.site_rows,
        genes=genes,
        model=model,
        run={},
        log="",
        evidence=evidence,
        blind_spots_file=blind_spots_file,
        vcf_file=vcf_file,
        scratch=scratch,
    )
    if parents is None or parents.empty:
        return findings
    return replace(findings, calls=with_inheritance(findings, parents))


def _saved_frequencies(fit: FinishedFit, tables: CallTables) -> np.ndarray | None:
    """Return the sites' frequencies among the saved model's samples, if the fit has a saved model."""
    against = fit.problem.against
    if against is None:
        return None
    first_j = against.rows[tables.site_rows["first"].to_numpy()]
    stop_j = against.rows[tables.site_rows["stop"].to_numpy() - 1] + 1
    return against.whole.site_counts.frequencies(first_j, stop_j, (tables.sites["type"] == "DEL").to_numpy())
