"""The table of runs of homozygosity and of uniparental disomies."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covmodel.alleles import sites
from covmodel.alleles.linkage import Stretches
from covmodel.alleles.sites import X_NUMBER
from covmodel.data.columns import HOMOZYGOSITY
from covmodel.data.findings import Findings
from covmodel.genome.contigs import contig_rank, spelt_like
from covmodel.genome.intervals import overlaps
from covmodel.survey.alleles import Alleles

ROH = "ROH"
DISOMIES = ("UPD_maternal", "UPD_paternal")  # where the father's alleles are lacking, and where the mother's are
# Both are by judgement.
MIN_LOSS_QUALITY = 3  # a filtered deletion of this quality is as likely real as not
MIN_TARGETS = 10  # with fewer, the depth cannot rule out that a stretch is deleted


def with_runs_of_homozygosity(findings: Findings, alleles: Alleles) -> Findings:
    """Return the findings with the table of runs. A sample whose variants are another person's has none."""
    sample_n = np.repeat(np.arange(len(findings.samples)), alleles.samples.n_runs_s)
    is_own_n = ~alleles.is_misfit_s[sample_n]
    table = stretch_table(findings, alleles.samples.runs[is_own_n], sample_n[is_own_n], ROH)
    return replace(findings, homozygosity=table.reset_index(drop=True))


def with_disomies(findings: Findings, disomies: list[pd.DataFrame]) -> pd.DataFrame | None:
    """Return the table with some more rows, by sample and then in genome order."""
    if findings.homozygosity is None:
        return None
    table = pd.concat([findings.homozygosity, *disomies], ignore_index=True)
    sample_n = pd.Index(findings.samples["sample"]).get_indexer(pd.Index(table["sample"]))
    contig_n = pd.Index(sorted(table["contig"].unique(), key=contig_rank)).get_indexer(pd.Index(table["contig"]))
    return table.iloc[np.lexsort((table["start"], contig_n, sample_n))].reset_index(drop=True)


def with_stretches_on_targets(findings: Findings) -> Findings:
    """Return the findings without the stretches that touch no target. A selection must show nothing of other places."""
    table = findings.homozygosity
    if table is None:
        return findings
    touched, _ = overlaps(table, findings.targets)
    return replace(findings, homozygosity=table.iloc[np.unique(touched)].reset_index(drop=True))


def stretch_table(findings: Findings, found: Stretches, sample_n: np.ndarray, kind: str) -> pd.DataFrame:
    """Return the rows of some stretches, without those that have one copy: on a man's X, or mostly in a deletion."""
    number_n = sites.contigs_of(found.first)
    example = findings.targets["contig"].iloc[0]
    table = HOMOZYGOSITY.build(
        sample=findings.samples["sample"].array.take(sample_n),
        contig=pd.array([spelt_like(sites.contig_name(number), example) for number in number_n.tolist()], str),
        start=sites.positions_of(found.first),
        end=sites.positions_of(found.last),
        kind=kind,
        sites=found.sites,
        note="",
    )
    calls = findings.calls
    losses = calls[(calls["type"] == "DEL") & (calls["quality"] >= MIN_LOSS_QUALITY)]
    own, loss = overlaps(table, losses, same=("sample",))
    shared = np.minimum(table["end"].to_numpy()[own], losses["end"].to_numpy()[loss])
    shared -= np.maximum(table["start"].to_numpy()[own], losses["start"].to_numpy()[loss])
    is_deleted_n = 2 * np.bincount(own, shared, len(table)) >= found.last - found.first
    has_two_xs_s = findings.samples["sex"].str.startswith("XX").to_numpy()
    targets_n = np.bincount(overlaps(table, findings.targets)[0], minlength=len(table))
    is_unmeasured_n = (targets_n < MIN_TARGETS) | findings.failed_s[sample_n]
    table["note"] = pd.array(np.where(is_unmeasured_n, "may_be_deletion", ""), str)
    return table[~is_deleted_n & ((number_n != X_NUMBER) | has_two_xs_s[sample_n])]
