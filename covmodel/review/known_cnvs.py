"""Matches calls with the genes, regions and CNVs of other people's lists.

A call's ends are known only to the nearest target. So a call and a listed interval are compared by their targets.
"""

from collections import defaultdict

import numpy as np
import pandas as pd

from covmodel.calls.consequences import INSIDE_GENE, NON_CODING
from covmodel.data.findings import Findings
from covmodel.genome.intervals import IntervalIndex, overlaps
from covmodel.genome.target_index import TargetIndex

# All of these are by judgement.
MIN_SHARED = 0.5  # of the targets of each of two CNVs that are the same, as for the calls of a site
MIN_REGION_SHARE = 0.7  # of a region's targets, in a call that is that region's CNV
MIN_REGION_TARGETS = 5  # a panel with fewer in a region cannot show its CNV
MIN_GENE_SHARE = 0.9  # of a gene's targets, in a gain of the whole gene


class _Matches:
    """The pairs of a call and a listed interval that share a target. Axis n lists them."""

    def __init__(self, findings: Findings, listed: pd.DataFrame) -> None:
        kept = np.unique(overlaps(listed, findings.targets)[0])
        kept = kept[(listed["start"].to_numpy()[kept] > 0) & (listed["start"] <= listed["end"]).to_numpy()[kept]]
        first_j, stop_j = np.zeros((2, len(listed)), np.int64)
        first_j[kept], stop_j[kept] = TargetIndex(findings.targets).rows(listed.iloc[kept])
        first_i = findings.call_rows.loc[findings.calls.index, "first"].to_numpy()
        stop_i = findings.call_rows.loc[findings.calls.index, "stop"].to_numpy()
        self.call_n, own_n = IntervalIndex(first_j[kept], stop_j[kept] - 1).pairs(first_i, stop_i - 1)
        self.listed_n = kept[own_n]
        first_2n = np.array([first_i[self.call_n], first_j[self.listed_n]])
        stop_2n = np.array([stop_i[self.call_n], stop_j[self.listed_n]])
        self.shared_n = stop_2n.min(axis=0) - first_2n.max(axis=0)
        self.of_call_n, self.of_listed_n = self.shared_n / (stop_2n - first_2n)
        self.is_inside_n = (first_2n[0] > first_2n[1]) & (stop_2n[0] < stop_2n[1])
        self.is_loss_n = (findings.calls["type"] == "DEL").to_numpy()[self.call_n]
        self.is_listed_loss_n = (listed["type"] == "DEL").to_numpy()[self.listed_n]


def dosage_genes(findings: Findings, sensitive: pd.DataFrame) -> pd.Series:
    """Return for each call the listed genes that it harms.

    A haploinsufficient gene is harmed by a loss, or by a gain within it. A triplosensitive one needs a whole gain.
    """
    pairs = _Matches(findings, sensitive)
    harms_n = np.where(
        pairs.is_listed_loss_n,
        pairs.is_loss_n | pairs.is_inside_n,
        ~pairs.is_loss_n & (pairs.of_listed_n >= MIN_GENE_SHARE),
    )
    calls = findings.calls
    names = sensitive["name"].to_numpy(object)
    if "consequence" in calls:
        for n in np.flatnonzero(pairs.is_listed_loss_n).tolist():
            genes, parts = (calls[column].iat[pairs.call_n[n]].split(",") for column in ("genes", "consequence"))
            if part := dict(zip(genes, parts, strict=True)).get(names[pairs.listed_n[n]]):
                harms_n[n] = part != NON_CODING if pairs.is_loss_n[n] else part == INSIDE_GENE
    return _joined(calls, pairs.call_n[harms_n], names[pairs.listed_n[harms_n]], ",")


def known_regions(findings: Findings, sensitive: pd.DataFrame) -> pd.Series:
    """Return for each call the listed regions of its type that it takes in."""
    pairs = _Matches(findings, sensitive)
    is_taken_n = (pairs.of_listed_n >= MIN_REGION_SHARE) & (pairs.shared_n >= MIN_REGION_TARGETS)
    is_taken_n &= pairs.is_loss_n == pairs.is_listed_loss_n
    names = sensitive["name"].to_numpy(object)
    return _joined(findings.calls, pairs.call_n[is_taken_n], names[pairs.listed_n[is_taken_n]], "; ")


def population_frequencies(findings: Findings, cnvs: pd.DataFrame) -> pd.Series:
    """Return for each call the highest frequency of a listed CNV of its type and about its targets, or else 0."""
    # A listed CNV that takes only a corner of a target would not have changed its depth.
    own, target = overlaps(cnvs, findings.targets)
    middle_n = (findings.targets["start"] + findings.targets["end"]).to_numpy()[target] // 2
    holds_middle_n = (cnvs["start"].to_numpy()[own] <= middle_n) & (cnvs["end"].to_numpy()[own] >= middle_n)
    cnvs = cnvs.iloc[np.unique(own[holds_middle_n])]
    call_n, cnv_n = same_cnvs(findings, cnvs)
    frequency_i = np.zeros(len(findings.calls))
    np.maximum.at(frequency_i, call_n, cnvs["frequency"].to_numpy()[cnv_n])
    return pd.Series(frequency_i.round(6), findings.calls.index)


def same_cnvs(findings: Findings, listed: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of each call and each listed CNV that has its type and about its targets."""
    pairs = _Matches(findings, listed)
    is_same_n = (np.minimum(pairs.of_call_n, pairs.of_listed_n) >= MIN_SHARED) & (
        pairs.is_loss_n == pairs.is_listed_loss_n
    )
    return pairs.call_n[is_same_n], pairs.listed_n[is_same_n]


def _joined(calls: pd.DataFrame, call_n: np.ndarray, name_n: np.ndarray, separator: str) -> pd.Series:
    names: dict[int, dict[str, None]] = defaultdict(dict)
    for call, name in zip(call_n.tolist(), name_n, strict=True):
        names[call][name] = None
    texts = np.full(len(calls), "", object)
    texts[list(names)] = [separator.join(own) for own in names.values()]
    return pd.Series(texts, calls.index, str)
