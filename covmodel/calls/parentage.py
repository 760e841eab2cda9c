"""Checks each family's alleles: whether the parents are the parents, and what the child has from only one of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from covmodel.alleles import sites
from covmodel.alleles.family import Parentage, Trio
from covmodel.alleles.linkage import Stretches
from covmodel.blocks.pool import Pool
from covmodel.calls.homozygosity import DISOMIES, stretch_table
from covmodel.calls.pedigree import ROLES, has_note
from covmodel.data.allele_store import AlleleStore
from covmodel.data.findings import PASS, Findings
from covmodel.genome.contigs import canonical_contig
from covmodel.io.arrow_text import positions

LOST_COPIES = np.array(["paternal", "maternal", ""])  # by the answer of `Trio.lost_from`


@dataclass(frozen=True)
class _Checked:
    """What one trio shows. Each pair has the father first."""

    parentage: list[Parentage]
    without: list[Stretches]
    lost_from_n: np.ndarray


@dataclass(frozen=True)
class FamilyAlleles:
    """What all families show."""

    excluded: set[tuple[str, str]]  # pairs of a child and a role
    disomies: list[pd.DataFrame]  # rows of homozygosity.tsv
    lost_copy: pd.Series  # of the calls that have one copy, by their index


def check_families(findings: Findings, parents: pd.DataFrame, store: AlleleStore, pool: Pool | None) -> FamilyAlleles:
    """Compare the sites of each child that is among the samples with those of its parents."""
    samples = findings.samples
    parents = parents[parents["child"].isin(samples["sample"])]
    member_j3 = np.column_stack([positions(parents[role], samples["sample"]) for role in ("child", *ROLES)])
    # The sites of a mixture, or of another person, say nothing of this one's family.
    is_unfit_s = has_note(samples["status"], "contaminated", "variants_mismatch").to_numpy()
    usable_j3 = np.where(is_unfit_s[member_j3], -1, member_j3)
    calls = findings.calls
    losses = calls[(calls["filter"] == PASS) & (calls["cn"] == 1) & (calls["ploidy"] == 2) & (calls["fraction"] == 1)]
    rows_of = losses.groupby("sample").indices
    rows_j = [rows_of.get(child, np.zeros(0, np.int64)) for child in parents["child"]]
    number_n = np.array([sites.contig_number(canonical_contig(name)) for name in losses["contig"]], np.int64)
    extent_n2 = sites.place_of(number_n[:, None], losses[["start", "end"]].to_numpy(np.int64))
    arguments = (usable_j3.tolist(), [extent_n2[rows] for rows in rows_j])
    checks = (
        pool.gather(pool.map(_check, *arguments, store=store))
        if pool
        else map(partial(_check, store=store), *arguments)
    )

    earlier = excluded_before(samples)
    excluded = set()
    disomies: list[list[tuple[int, Stretches]]] = [[], []]
    lost_from_n = np.full(len(losses), -1)
    for child, column, rows, checked in zip(parents["child"], member_j3[:, 0], rows_j, checks, strict=True):
        for role, verdict in zip(ROLES, checked.parentage, strict=True):
            # A result keeps only the sites on its targets, which may be too few to show what its run has found.
            if verdict == Parentage.EXCLUDED or (verdict == Parentage.UNKNOWN and (child, role) in earlier):
                excluded.add((child, role))
        if Parentage.EXCLUDED not in checked.parentage:
            lost_from_n[rows] = checked.lost_from_n
            for own, found in zip(disomies, checked.without, strict=True):
                own.append((column, found))
    return FamilyAlleles(
        excluded=excluded,
        disomies=[_disomy_table(findings, own, kind) for own, kind in zip(disomies, DISOMIES, strict=True) if own],
        lost_copy=pd.Series(LOST_COPIES[lost_from_n], losses.index, str),
    )


def excluded_before(samples: pd.DataFrame) -> set[tuple[str, str]]:
    """Return the child and the role of each parent that a result's own run has excluded."""
    if "family_note" not in samples:
        return set()
    notes = samples["family_note"]
    return {(child, role) for role in ROLES for child in samples["sample"][has_note(notes, f"{role}_excluded")]}


def _disomy_table(findings: Findings, by_child: list[tuple[int, Stretches]], kind: str) -> pd.DataFrame:
    columns, found = zip(*by_child, strict=True)
    return stretch_table(findings, Stretches.join(found), np.repeat(columns, [len(own.first) for own in found]), kind)


def _check(members: list[int], extent_n2: np.ndarray, *, store: AlleleStore) -> _Checked:
    trio = Trio.of(*map(store.read, members))
    without = [trio.without(parent) for parent in range(len(ROLES))]
    return _Checked(
        parentage=[trio.parentage(parent, left_out) for parent, left_out in enumerate(without)],
        without=without,
        lost_from_n=trio.lost_from(extent_n2[:, 0], extent_n2[:, 1]),
    )
