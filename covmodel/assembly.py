"""From a decoded cohort to its findings: the tables, the large files that the workers write, and the model."""

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.calls.allele_support import with_alleles
from covmodel.calls.blind_spots import callable_shares
from covmodel.calls.call_table import CallTables, tabulate_calls
from covmodel.calls.cohort_tables import factor_table, ploidy_table, sample_table, target_table
from covmodel.calls.decoding import Decoding
from covmodel.calls.events import in_order, list_events
from covmodel.calls.exons import with_measured
from covmodel.calls.few_samples import with_unclear_baselines
from covmodel.calls.filters import call_filters, has_any, naming_labels
from covmodel.calls.frequencies import frequencies_with_model
from covmodel.calls.homozygosity import with_runs_of_homozygosity, with_stretches_on_targets
from covmodel.calls.inheritance import with_family
from covmodel.calls.labels import find_label_effects
from covmodel.calls.no_calls import list_no_calls
from covmodel.calls.paralog_table import paralog_table
from covmodel.calls.paralog_targets import paralog_events, paralog_no_calls, write_paralog_evidence
from covmodel.calls.paralogs import TypedGroup, type_paralogs
from covmodel.calls.privacy import shareable_summary
from covmodel.calls.scope import Scope, narrowed
from covmodel.data.cohort import ScratchFolder
from covmodel.data.columns import LABEL_PREFIX
from covmodel.data.evidence import EvidenceStore
from covmodel.data.findings import Findings
from covmodel.data.model import Model
from covmodel.data.no_calls import NoCalls
from covmodel.fit.finished import FinishedFit
from covmodel.fit.new_model import model_after
from covmodel.genome.genes import Genes
from covmodel.io.atomic import VCF_NAME
from covmodel.vcf.cohort import GenotypedRecords, genotype_records, write_vcf


def assemble(
    fit: FinishedFit,
    decoding: Decoding,
    *,
    evidence: EvidenceStore,
    scratch: ScratchFolder,
    exons: pd.DataFrame | None,
    parents: pd.DataFrame | None,
    selected_rows: np.ndarray | None,
    device: str,
) -> Findings:
    """Return the findings of a fit, on the selected rows of its targets or else on all.

    Their `run` and `log` are left for the workspace, which knows them.
    """
    cohort = fit.problem.cohort
    given_targets = cohort.targets
    if selected_rows is not None:
        given_targets = given_targets.iloc[selected_rows].reset_index(drop=True)
    # A worker reads the genes from the targets' names while the driver judges the events.
    reading_genes = Courier(fit.problem.pool, scratch.path).submit(Genes, given_targets[["contig", "start", "name"]])
    fit.problem.pool.start()
    decoding = with_unclear_baselines(fit, decoding)
    fitted, samples, paralogs = _judge(fit, decoding, evidence, scratch)
    reported = fitted if selected_rows is None else narrowed(fitted, selected_rows, fit, decoding.targets.leak_t)
    shares = callable_shares(fit.problem.pool, reported.evidence, samples["failed"].to_numpy())
    genes = reading_genes.result()

    targets = target_table(fit, decoding.targets.params, paralogs)
    tables, genotyped = _tabulate(fit, reported, samples, targets, genes, exons, device)
    # A model keeps the sites of all its targets.
    fitted_tables = tables
    if reported is not fitted:
        fitted_tables, _ = _tabulate(fit, fitted, samples, targets, Genes(targets), None, device)
    model = _model(fit, decoding, fitted, fitted_tables, samples, paralogs)
    callable_s, callable_t = shares.result()
    calls_s = np.bincount(reported.events.sample[~has_any(reported.filters)], minlength=len(samples))
    labels = {f"{LABEL_PREFIX}{word}": values for word, values in cohort.labels.items()}
    ploidy = ploidy_table(fit, decoding.sums_r2s)
    selected_groups = [each for each in paralogs if np.isin(each.rows.row, reported.rows).any()]
    findings = Findings(
        calls=tables.calls,
        samples=samples.assign(calls=calls_s, callable=callable_s.round(4), **labels),
        targets=_of_scope(targets, reported).assign(callable=callable_t.round(3)),
        sites=tables.sites,
        ploidy=ploidy[ploidy["contig"].isin(given_targets["contig"].unique())].reset_index(drop=True),
        factors=factor_table(fit),
        exons=exons,
        paralogs=paralog_table(selected_groups, samples, evidence.no_calls, given_targets["contig"].iloc[0]),
        homozygosity=None,
        aliases=None,
        call_rows=tables.call_rows,
        site_rows=tables.site_rows,
        genes=genes,
        model=model,
        run={},
        log="",
        evidence=reported.evidence,
        vcf_file=reported.folder / VCF_NAME,
        scratch=scratch,
    )
    alleles = fit.survey.alleles
    if alleles:
        findings = with_runs_of_homozygosity(findings, alleles)
    if parents is not None and not parents.empty:
        findings = with_family(findings, parents, pool=fit.problem.pool, alleles=alleles.store if alleles else None)
    if reported is not fitted:
        findings = with_stretches_on_targets(findings)
    write_vcf(fit.problem.pool, genotyped, findings, genome=fit.survey.genome, aligned_lengths=cohort.contig_lengths)
    return findings


def _judge(
    fit: FinishedFit, decoding: Decoding, evidence: EvidenceStore, scratch: ScratchFolder
) -> tuple[Scope, pd.DataFrame, list[TypedGroup]]:
    """Find and write the no-calls. Return the filtered events of all fitted targets, the samples and the paralogues."""
    cohort = fit.problem.cohort
    events = with_alleles(fit, evidence, list_events(decoding.segments, fit))
    no_calls = list_no_calls(fit, decoding)
    samples = sample_table(fit, events, no_calls)
    by_label = {}
    if not cohort.labels.empty:
        by_label = find_label_effects(fit, events, samples, evidence)
        no_calls = NoCalls.join([no_calls, *by_label.values()])
        # Calls that follow a label do not count towards a sample's failure.
        samples = sample_table(fit, events, no_calls)
    failed_s = samples["failed"].to_numpy()
    paralogs = type_paralogs(fit, failed_s)
    typed = [(each, each.typed) for each in paralogs if each.typed]
    if typed:
        events = in_order([events, *(with_alleles(fit, evidence, paralog_events(*pair, failed_s)) for pair in typed)])
        no_calls = NoCalls.join([no_calls, *(paralog_no_calls(*pair, failed_s) for pair in typed)])
        write_paralog_evidence(fit.problem.pool, evidence, paralogs)
    evidence.write_no_calls(no_calls)
    fitted = Scope(
        rows=np.arange(len(cohort.targets)),
        events=events,
        whole_events=events,
        filters=naming_labels(call_filters(events, failed_s, no_calls), events, by_label),
        evidence=evidence,
        folder=scratch.path,
    )
    return fitted, samples, paralogs


def _of_scope(targets: pd.DataFrame, scope: Scope) -> pd.DataFrame:
    """Return a scope's rows of a table of all fitted targets."""
    if len(scope.rows) == len(targets):
        return targets
    return targets.iloc[scope.rows].reset_index(drop=True)


def _tabulate(
    fit: FinishedFit,
    scope: Scope,
    samples: pd.DataFrame,
    targets: pd.DataFrame,
    genes: Genes,
    exons: pd.DataFrame | None,
    device: str,
) -> tuple[CallTables, GenotypedRecords]:
    """Return the calls and sites of a scope, and the genotypes for its VCF."""
    given_targets = _of_scope(fit.problem.cohort.targets, scope)
    usable_t = fit.survey.is_called_t[scope.rows]
    tables = tabulate_calls(scope.events, samples, given_targets, usable_t, genes, scope.filters)
    if exons is not None:
        tables = tables.annotated(
            with_measured(exons, _of_scope(targets, scope)), Courier(fit.problem.pool, scope.folder)
        )

    known_j = None
    if fit.problem.against:
        known_j = frequencies_with_model(fit, tables, scope.whole_events, samples["failed"].to_numpy())
    genotyped = genotype_records(
        fit.problem.pool,
        scope.evidence,
        scope.folder,
        calls=tables.calls.join(tables.call_rows),
        sites=tables.sites.join(tables.site_rows),
        samples=samples,
        targets=_of_scope(targets, scope),
        device=device,
    )
    return tables.with_frequencies(genotyped.callable_per_site, known_j), genotyped


def _model(
    fit: FinishedFit,
    decoding: Decoding,
    fitted: Scope,
    tables: CallTables,
    samples: pd.DataFrame,
    paralogs: list[TypedGroup],
) -> Model:
    """Return the model of a result. It is the saved model itself if no sample trained that."""
    if fit.problem.against and not fit.shared.samples.trains_s.any():
        return fit.problem.against.given
    return model_after(fit, shareable_summary(fit, decoding.targets, fitted.events, tables, samples, paralogs))
