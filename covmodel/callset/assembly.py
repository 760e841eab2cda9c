"""From the members of a merge to its findings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Pool
from covmodel.calls.call_table import rounded_frequencies
from covmodel.calls.grouping import site_names
from covmodel.calls.pedigree import pedigree_notes
from covmodel.callset import checks
from covmodel.callset.baseline import create_evidence
from covmodel.callset.families import with_joined_families
from covmodel.callset.genotyping import Genotyping
from covmodel.callset.members import Members
from covmodel.callset.site_tests import DIFFERS_BY_BATCH, MIN_TESTED_CARRIERS, batch_p_values, hwe_p_values, with_tests
from covmodel.callset.sites import find_sites
from covmodel.callset.tables import Stacked, stack_tables
from covmodel.core.display import listed
from covmodel.data.cohort import ScratchFolder
from covmodel.data.columns import SITES
from covmodel.data.extents import ROWS
from covmodel.data.findings import PASS, Findings, people_of
from covmodel.data.merged_evidence import MergedEvidence
from covmodel.genome import regions
from covmodel.genome.genes import Genes
from covmodel.genome.target_index import TargetIndex
from covmodel.io.arrow_text import positions
from covmodel.io.atomic import VCF_NAME
from covmodel.review.sources import Sources, with_sources
from covmodel.vcf.cohort import PARTS_NAME, GenotypedRecords, write_vcf
from covmodel.vcf.records import find_records
from covmodel.version import __version__


def merge_findings(
    members: Members,
    pool: Pool,
    scratch: ScratchFolder,
    *,
    parents: pd.DataFrame | None,
    sources: Sources,
    stage: Callable[[str, float], None],
) -> Findings:
    """Return the merged findings, with their VCF and evidence in the scratch folder. `stage` is told the progress."""
    checks.require_distinct_names(members)
    genome, lengths, notes = checks.common_build(members)
    notes += sources.check_builds(members.targets, genome)
    stacked = stack_tables(members)
    samples = stacked.samples
    evidence = create_evidence(members, scratch.path / "evidence")
    checks.require_distinct_counts(evidence, members.targets, samples)

    stage("sites", 0)
    calls, sites, site_n = _with_sites(stacked.calls, samples, members)
    records, passing = find_records(calls.assign(call=np.arange(len(calls))), sites, members.targets)
    parts_folder = scratch.path / PARTS_NAME
    parts_folder.mkdir()
    genotyping = Genotyping(Courier(pool, parts_folder), members, evidence, samples, records, passing)
    pool.start()
    genes = Genes(members.targets)
    sites = _with_counts(sites, genotyping, passing, samples, evidence, stage)
    differs_n = np.append(sites["flag"].str.contains(DIFFERS_BY_BATCH), False)[site_n]
    calls = calls.assign(frequency=np.append(sites["frequency"], 0)[site_n], caution=_cautions(calls, differs_n))

    findings = Findings(
        calls=calls.drop(columns=ROWS),
        samples=samples,
        targets=members.targets,
        sites=SITES.in_order(sites.drop(columns=ROWS)),
        ploidy=stacked.ploidy,
        factors=stacked.factors,
        exons=stacked.exons,
        paralogs=stacked.paralogs,
        homozygosity=stacked.homozygosity,
        aliases=stacked.aliases,
        call_rows=calls[ROWS],
        site_rows=sites[ROWS],
        genes=genes,
        model=None,
        run=_describe(members, stacked, sources) | {"genome": genome, "contig_lengths": lengths},
        log="",
        evidence=evidence,
        vcf_file=scratch.path / VCF_NAME,
        scratch=scratch,
    )
    findings = with_sources(with_joined_families(findings, parents, pool), sources)
    notes += [*_notes(members, stacked, sites, sources), *pedigree_notes(findings.samples, parents)]

    stage("vcf", 0)
    genotyped = GenotypedRecords(
        records=records,
        call_n=passing["call"].to_numpy(),
        record_n=passing["record"].to_numpy(),
        sample_n=positions(passing["sample"], samples["sample"]),
        folder=parts_folder,
        parts=genotyping.parts(),
        callable_per_site=sites["callable"].to_numpy(),
    )
    write_vcf(pool, genotyped, findings, genome=genome, aligned_lengths=lengths)
    return replace(findings, run=findings.run | {"notes": notes})


def _with_sites(
    calls: pd.DataFrame, samples: pd.DataFrame, members: Members
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Return the calls with their new sites, the sites with their carriers, and each call's row of those."""
    column_n = positions(calls["sample"], samples["sample"])
    batch_n = pd.factorize(samples["batch"])[0][column_n]
    kit_n = samples["kit"].to_numpy()[column_n] - 1
    site_n, founder_j = find_sites(calls, batch_n, kit_n, TargetIndex(members.targets), members.kits.has_kt)
    sites = calls[["contig", "start", "end", "type", "targets", "genes", *ROWS]].iloc[founder_j].reset_index(drop=True)
    names = site_names(sites).array
    passes_n = (calls["filter"] == PASS).to_numpy()
    carriers = np.unique(site_n[passes_n] * len(samples) + people_of(samples)[column_n[passes_n]])
    sites = sites.assign(site=names[:-1], carriers=np.bincount(carriers // len(samples), minlength=len(sites)))
    return calls.assign(site=names.take(site_n)), sites, site_n


def _with_counts(
    sites: pd.DataFrame,
    genotyping: Genotyping,
    passing: pd.DataFrame,
    samples: pd.DataFrame,
    evidence: MergedEvidence,
    stage: Callable[[str, float], None],
) -> pd.DataFrame:
    """Wait for the genotypes, and return the sites with their frequencies and tests."""
    tested = np.flatnonzero(sites["carriers"] >= MIN_TESTED_CARRIERS)
    counts_2bj = np.empty((2, len(evidence.batches), len(tested)), np.int32)
    callable_j = np.zeros(len(sites), np.int64)
    stage("genotypes", 0)
    for number, (own_carriers_j, own_callable_j) in enumerate(genotyping.tallies()):
        callable_j += own_callable_j
        counts_2bj[:, number] = own_carriers_j[tested], own_callable_j[tested]
        stage("genotypes", (number + 1) / len(evidence.batches))
    batch_p_j = np.full(len(sites), np.nan)
    batch_p_j[tested] = batch_p_values(*counts_2bj)

    region_j = evidence.baseline("region_t")[sites["first"].to_numpy()]
    diploid = tested[((sites["type"] == "DEL").to_numpy() & (region_j >= regions.FIRST_AUTOSOME))[tested]]
    without_copy = passing.loc[(passing["cn"] == 0) & (passing["fraction"] == 1), ["site_row", "sample"]]
    person_n = people_of(samples)[positions(without_copy["sample"], samples["sample"])]
    homozygous = without_copy.assign(sample=person_n).drop_duplicates()["site_row"].to_numpy(np.int64)
    homozygotes_j = np.bincount(homozygous, minlength=len(sites))[diploid]
    hwe_p_j = np.full(len(sites), np.nan)
    heterozygotes_j = sites["carriers"].to_numpy()[diploid] - homozygotes_j
    hwe_p_j[diploid] = hwe_p_values(homozygotes_j, heterozygotes_j, callable_j[diploid])
    sites = sites.assign(callable=callable_j, frequency=rounded_frequencies(sites["carriers"] / callable_j))
    return with_tests(sites, batch_p_j, hwe_p_j)


def _cautions(calls: pd.DataFrame, differs_n: np.ndarray) -> pd.Series:
    """Return the calls' cautions with this merge's word on their sites, in place of an earlier merge's."""
    caution = calls["caution"].str.removesuffix(DIFFERS_BY_BATCH).str.removesuffix(";")
    return caution.mask(differs_n, (caution + f";{DIFFERS_BY_BATCH}").str.removeprefix(";"))


def _describe(members: Members, stacked: Stacked, sources: Sources) -> dict[str, Any]:
    """Return most of run.json. It has the keys of a run's, so that whatever reads those can read it."""
    lists: dict[str, dict[str, str]] = {}
    for member in members.each:
        for option, files in member.run.get("sources", {}).items():
            if option not in stacked.dropped_lists:
                lists[option] = lists.get(option, {}) | files
    return {
        "version": __version__,
        "options": {"tolerance": members.each[0].run["options"]["tolerance"]},
        "inputs": {str(batch.folder): batch.checksum for batch in members.batches},
        "sources": lists | sources.by_option,
        "samples": len(stacked.samples),
        "targets": len(members.targets),
        "factors": stacked.factors.shape[1] - 1,
        "model": stacked.model,
        "called_against": None,
        "converged": all(member.run["converged"] for member in members.each),
        "sweeps": [],
    }


def _notes(members: Members, stacked: Stacked, sites: pd.DataFrame, sources: Sources) -> list[str]:
    notes = ["This result reads the evidence of its batches. Keep their folders where they are, and unchanged."]
    if len(members.kits.has_kt) > 1:
        notes.append(
            f"The batches have {len(members.kits.has_kt)} different sets of targets. A sample is a no-call where its "
            "own has none: see untargeted.tsv."
        )
    if n_differing := sites["flag"].str.contains(DIFFERS_BY_BATCH).sum():
        notes.append(
            f"Sites whose frequency differs by batch, and which may be artefacts: {n_differing:,}. See qc.html."
        )
    if stacked.model is None:
        notes.append("The batches have different models, whose factors cannot be compared. So factors.tsv has none.")
    if unsettled := [member.folder.name for member in members.each if not member.run["converged"]]:
        notes.append(f"A fit did not converge in {listed(unsettled)}.")
    for option in stacked.dropped_lists:
        if option not in sources.by_option:
            notes.append(f"Only some batches had --{option}, so its columns are left out. Give it to the merge.")
    return notes
