"""The order in which to review calls. It is no clinical class. docs/review.md states this rule for users."""

from typing import Any

import numpy as np
import pandas as pd

from covmodel.calls.consequences import NON_CODING
from covmodel.calls.filters import has_any, spell_out
from covmodel.data.findings import PASS, Findings
from covmodel.genome.contigs import canonical_contig

PRIORITIES = ("high", "medium", "low")
# All of these are by judgement.
MAX_RARE_FREQUENCY = 0.01  # the usual bound
MAX_RARE_CARRIERS = 3  # in a small cohort, one family has a high frequency
MAX_UNCOMMON_FREQUENCY = 0.1  # a founder CNV can be this frequent among a lab's patients
# The reasons for which a call stands out. Within a priority, the calls with the most points come first.
POINTS = {
    "loss in a dosage-sensitive gene": 4,
    "known recurrent region": 4,
    "whole chromosome": 4,
    "gain in a dosage-sensitive gene": 3,
    "de novo": 2,
    "no copy of a gene is left": 2,
    "second CNV in the same gene": 1,
}


def priorities(findings: Findings) -> dict[str, Any]:
    """Return the columns `priority`, `priority_reasons` and `rank`."""
    calls = findings.calls
    passes = (calls["filter"] == PASS).to_numpy()
    is_rare = are_rare(findings)
    frequency = np.fmax(calls["frequency"].to_numpy() * ~_are_rare_here(findings), _population_frequency(calls))
    is_in_gene = _are_in_genes(findings)
    is_loss = (calls["type"] == "DEL").to_numpy()
    in_dosage_gene = _has(calls, "dosage_genes")
    flags = [
        in_dosage_gene & is_loss,
        _has(calls, "known_region"),
        calls["start_quality"].isna().to_numpy(),
        in_dosage_gene & ~is_loss,
        np.asarray(calls.get("inheritance", "") == "de_novo") & is_in_gene,
        ((calls["cn"] == 0) & (calls["fraction"] == 1)).to_numpy() & is_in_gene,
        _share_a_gene(calls, passes & is_rare & is_in_gene),
    ]
    reasons = {name: flag & passes for name, flag in zip(POINTS, flags, strict=True)}
    stands_out = has_any(reasons)
    is_medium = (passes & is_rare & is_in_gene) | (stands_out & (frequency <= MAX_UNCOMMON_FREQUENCY))
    level = np.select([stands_out & is_rare, is_medium], [0, 1], 2)
    words = {"filtered": ~passes, "rare": passes & is_rare, "not rare": passes & ~is_rare, **reasons}
    words["no coding exon"] = passes & ~is_in_gene

    points = np.sum([POINTS[name] * flag for name, flag in reasons.items()], axis=0)
    sample = pd.factorize(calls["sample"])[0]
    order = np.lexsort((-calls["quality"].to_numpy(), -points, ~passes, level, sample))
    rank = np.empty(len(calls), np.int64)
    rank[order] = 1 + np.arange(len(calls)) - np.searchsorted(sample[order], sample[order])
    return {
        "priority": pd.Series(PRIORITIES).array.take(level),
        "priority_reasons": spell_out(words, "", separator="; "),
        "rank": rank,
    }


def are_rare(findings: Findings) -> np.ndarray:
    """Tell which calls are rare both in the cohort and in the population."""
    return _are_rare_here(findings) & (_population_frequency(findings.calls) <= MAX_RARE_FREQUENCY)


def frequencies_in_others(findings: Findings) -> np.ndarray:
    """Return each call's frequency without its own sample and that sample's parents. A model's has neither."""
    calls = findings.calls
    if findings.run.get("called_against"):
        return calls["frequency"].to_numpy()
    origin = calls["inheritance"].fillna("") if "inheritance" in calls else pd.Series("", calls.index)
    n_parents = origin.str.contains("aternal").to_numpy(np.int64) + 2 * (origin == "either").to_numpy()
    n_own = (calls["filter"] == PASS).to_numpy() + n_parents
    return (_of_sites(findings, "carriers") - n_own).clip(0) / (_of_sites(findings, "callable") - n_own).clip(1)


def _are_rare_here(findings: Findings) -> np.ndarray:
    frequency = findings.calls["frequency"].to_numpy()
    if findings.run.get("called_against"):
        n_carriers = np.rint(frequency * findings.own_model.training.weight)
    else:
        n_carriers = _of_sites(findings, "carriers")
    return (frequency <= MAX_RARE_FREQUENCY) | (n_carriers <= MAX_RARE_CARRIERS)


def _of_sites(findings: Findings, column: str) -> np.ndarray:
    """Return a column of the sites for each call, with 0 for one that has no site."""
    row_n = pd.Index(findings.sites["site"]).get_indexer(pd.Index(findings.calls["site"]))
    return np.append(findings.sites[column].to_numpy(np.int64), 0)[row_n]


def _population_frequency(calls: pd.DataFrame) -> np.ndarray:
    return calls["population_frequency"].to_numpy() if "population_frequency" in calls else np.zeros(len(calls))


def _has(calls: pd.DataFrame, column: str) -> np.ndarray:
    return (calls[column] != "").to_numpy() if column in calls else np.zeros(len(calls), bool)


def _are_in_genes(findings: Findings) -> np.ndarray:
    """Tell which calls touch a gene's coding part. Where no annotation has their contig, any may."""
    calls = findings.calls
    if findings.exons is None or "consequence" not in calls:
        return np.ones(len(calls), bool)
    annotated = set(findings.exons["contig"].unique())
    is_annotated = calls["contig"].isin(
        [name for name in calls["contig"].unique() if canonical_contig(name) in annotated]
    )
    return ((calls["consequence"].str.replace(NON_CODING, "").str.strip(",") != "") | ~is_annotated).to_numpy()


def _share_a_gene(calls: pd.DataFrame, is_chosen: np.ndarray) -> np.ndarray:
    """Tell which of the chosen calls have a gene in common with their sample's next or previous one."""
    chosen = np.flatnonzero(is_chosen & (calls["genes"] != "").to_numpy() & calls["start_quality"].notna().to_numpy())
    own = calls[["sample", "genes"]].iloc[chosen]
    last_gene = own["genes"].str.replace(r".*,", "", regex=True).to_numpy(object)
    first_gene = own["genes"].str.replace(r",.*", "", regex=True).to_numpy(object)
    sample = pd.factorize(own["sample"])[0]
    pairs = np.flatnonzero((sample[1:] == sample[:-1]) & (first_gene[1:] == last_gene[:-1]))
    return np.isin(np.arange(len(calls)), chosen[np.r_[pairs, pairs + 1]])
